// The slope of a series' last regime. docs/verdict.md has the method.
//
// A series is taken to be a chain of regimes, each level or sloping, and each with its own mixture of jitter, which
// comes back, and drift, which does not. Every way of cutting it is weighed by how well it predicts the series, so a
// cut or a slope must pay for itself.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace memcreep {

struct Point {
  double x, y;
};
using Points = std::vector<Point>;

struct Regime {
  double rate = 0, low = 0, high = 0;  // Per unit of x, with the 95% interval.
  double odds = 0;                     // That it rises.
  size_t begin = 0;                    // Its first point, in the likeliest cut.
  std::optional<size_t> jump;          // In that cut, the point after one jump that is not part of the slope.
};

// There are three points or more, with x rising. A slope needs `least_differences`, and a level regime two. Noise is
// never taken to be under `resolution`, which is above zero.
Regime FitLastRegime(std::span<const Point> points, size_t least_differences, double resolution);

}  // namespace memcreep
