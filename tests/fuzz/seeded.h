// Inputs for the property tests, which are the same on every run.
#pragma once

#include <random>
#include <string>
#include <vector>

namespace memcreep::fuzz {

// Up to `most` of the pieces, with a stray byte here and there.
inline std::string Shuffled(const std::vector<std::string>& pieces, size_t most, std::mt19937& random) {
  std::string text;
  for (size_t count = random() % (most + 1); count > 0; --count) {
    text += random() % 16 == 0 ? std::string(1, static_cast<char>(random())) : pieces[random() % pieces.size()];
  }
  return text;
}

inline std::string WithBytesChanged(std::string text, size_t most, std::mt19937& random) {
  for (size_t count = 1 + random() % most; count > 0; --count) {
    const size_t at = random() % text.size();
    text[at] = static_cast<char>(random());
  }
  return text;
}

}  // namespace memcreep::fuzz
