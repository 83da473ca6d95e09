// Student's t distribution.
#pragma once

#include <cmath>
#include <cstddef>
#include <numbers>

namespace memcreep {

// P(T <= t), by the finite series for whole degrees of freedom.
inline double StudentBelow(double t, size_t degrees) {
  const double angle = std::atan(t / std::sqrt(degrees));
  const double cosine = std::cos(angle);
  double sum = 0;
  double term = degrees % 2 == 1 ? cosine : 1;
  for (size_t k = degrees % 2; k + 2 <= degrees; k += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(k + 1) / static_cast<double>(k + 2);
  }
  const double inside =
      degrees % 2 == 1 ? 2 / std::numbers::pi * (angle + std::sin(angle) * sum) : std::sin(angle) * sum;
  return (1 + inside) / 2;
}

}  // namespace memcreep
