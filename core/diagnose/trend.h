// Judges a series of floors. It works on the differences between them: a regression on the levels takes a random
// walk for a slope, and a robust slope takes a step for one.
#pragma once

#include <span>
#include <vector>

namespace memcreep {

inline constexpr size_t kLeastDifferences = 4;

struct Point {
  double x, y;
};

struct Trend {
  enum Shape { kUnknown, kFlat, kGrowing, kStep, kPlateau } shape = kUnknown;
  double rate = 0;   // Per unit of x. For a growing series, over the part that grows.
  double error = 0;  // Half of the 95% interval.
  double rise = 0;   // Of a step or a plateau, or of a jump in a growing series.
  double at = 0;     // The x by which that rise was over.
};

// Growth needs a rate of at least `least_rate` and an interval above zero. With `tests` series judged at once, each
// interval is widened to match.
Trend JudgeTrend(std::span<const Point> points, double least_rate, int tests = 1);

// At most `count` of the points, the first and last among them, as evenly spaced in x as they allow.
std::vector<size_t> EvenlySpaced(std::span<const Point> points, size_t count);

// The t with P(|T| > t) = `outside`, for Student's distribution.
double StudentQuantile(double outside, size_t degrees_of_freedom);

}  // namespace memcreep
