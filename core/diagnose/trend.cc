#include "core/diagnose/trend.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

namespace memcreep {
namespace {

// A long run is judged on this many differences. Over wider spans a slow leak stands clear of the floors' own jitter.
constexpr size_t kMostDifferences = 12;

struct Difference {
  double span, rise, end;
  double slope() const { return rise / span; }
};
using Differences = std::vector<Difference>;

// P(|T| <= t), by the finite series for whole degrees of freedom.
double StudentInside(double t, size_t degrees) {
  const double angle = std::atan(t / std::sqrt(degrees));
  const double cosine = std::cos(angle);
  double sum = 0;
  double term = degrees % 2 == 1 ? cosine : 1;
  for (size_t k = degrees % 2; k + 2 <= degrees; k += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(k + 1) / static_cast<double>(k + 2);
  }
  return degrees % 2 == 1 ? 2 / std::numbers::pi * (angle + std::sin(angle) * sum) : std::sin(angle) * sum;
}

struct Estimate {
  double rate = 0, deviation = 0;
  size_t count = 0;

  explicit Estimate(std::span<const Difference> differences) : count(differences.size()) {
    double span = 0;
    for (const Difference& d : differences) span += d.span;
    for (const Difference& d : differences) rate += d.rise / span;
    for (const Difference& d : differences) deviation += (d.slope() - rate) * (d.slope() - rate);
    deviation = count > 1 ? std::sqrt(deviation / static_cast<double>(count - 1)) : 0;
  }

  bool IsGrowth(double least_rate, double outside) const {
    return count > 1 && rate >= least_rate && rate > 0 &&
           (deviation == 0 || StudentInside(rate / deviation * std::sqrt(count), count - 1) > 1 - outside);
  }
  Trend As(Trend::Shape shape) const {
    return {shape, rate, count > 1 ? StudentQuantile(0.05, count - 1) * deviation / std::sqrt(count) : 0};
  }
};

Differences DifferencesOf(std::span<const Point> points) {
  Differences differences;
  const std::vector<size_t> chosen = EvenlySpaced(points, kMostDifferences + 1);
  for (size_t i = 1; i < chosen.size(); ++i) {
    const Point& from = points[chosen[i - 1]];
    const Point& to = points[chosen[i]];
    if (to.x > from.x) differences.push_back({to.x - from.x, to.y - from.y, to.x});
  }
  return differences;
}

// The series as its fast climbs, each with the lull before it, and the lull at its end.
struct Climbs {
  Differences stairs;
  size_t last_lull = 0, longest_earlier_lull = 0;
  bool ever_falls = false;

  explicit Climbs(const Differences& differences) {
    std::vector<double> slopes;
    for (const Difference& d : differences) slopes.push_back(d.slope());
    std::ranges::sort(slopes, std::greater());
    // The second highest, so that one jump does not make all else look still.
    const double still = 0.15 * slopes[1];
    Difference stair{};
    for (const Difference& d : differences) {
      stair = {stair.span + d.span, stair.rise + d.rise, d.end};
      ever_falls = ever_falls || d.slope() < -still;
      if (d.slope() <= still || d.slope() <= 0) {
        ++last_lull;
        continue;
      }
      stairs.push_back(std::exchange(stair, {}));
      longest_earlier_lull = std::max(longest_earlier_lull, std::exchange(last_lull, 0));
    }
  }
  bool HasStopped() const { return stairs.size() >= 2 && last_lull >= 2 && last_lull > longest_earlier_lull; }
};

// Growth in the latest differences, after a warm-up or a quiet start. Each look is stricter, since there are several.
std::optional<Trend> LateGrowth(const Differences& differences, double least_rate, double outside) {
  for (size_t skip = 1; skip + kLeastDifferences <= differences.size(); ++skip) {
    const Estimate late{std::span(differences).subspan(skip)};
    if (late.IsGrowth(least_rate, outside / 10) &&
        !Climbs({differences.begin() + static_cast<int>(skip), differences.end()}).HasStopped()) {
      return late.As(Trend::kGrowing);
    }
  }
  return std::nullopt;
}

std::optional<Trend> FindGrowth(const Differences& differences, double least_rate, double outside) {
  const Climbs climbs(differences);
  if (!climbs.HasStopped()) {
    Differences others = differences;
    const auto highest = std::ranges::max_element(others, {}, &Difference::slope);
    const Difference jump = *highest;
    others.erase(highest);
    const Estimate rest(others);
    if (others.size() >= kLeastDifferences && jump.slope() > 3 * rest.rate + 5 * rest.deviation &&
        rest.IsGrowth(least_rate, outside)) {
      Trend trend = rest.As(Trend::kGrowing);
      trend.rise = jump.rise - rest.rate * jump.span;
      trend.at = jump.end;
      return trend;
    }
    if (const Estimate all(differences); all.IsGrowth(least_rate, outside)) {
      // A quiet start must not dilute the rate that the forecast goes on.
      const auto start =
          std::ranges::find_if(differences, [&](const Difference& d) { return d.slope() > all.rate / 4; });
      const Estimate since({start, differences.end()});
      const bool was_quiet =
          start - differences.begin() >= 2 && since.count >= kLeastDifferences && since.deviation < all.deviation / 2;
      return (was_quiet ? since : all).As(Trend::kGrowing);
    }
    // A leak in something that runs every few epochs, such as validation.
    if (climbs.stairs.size() >= 3 && !climbs.ever_falls) {
      const Estimate stairs(climbs.stairs);
      const Estimate rises = [&] {
        Differences alone = climbs.stairs;
        for (Difference& stair : alone) stair.span = 1;
        return Estimate(alone);
      }();
      if (stairs.rate >= 4 * least_rate && rises.IsGrowth(least_rate, outside / 2)) {
        return Estimate(std::span(climbs.stairs).subspan(1)).As(Trend::kGrowing);
      }
    }
  }
  return LateGrowth(differences, least_rate, outside);
}

}  // namespace

double StudentQuantile(double outside, size_t degrees_of_freedom) {
  double low = 0;
  double high = 1e4;
  for (int round = 0; round < 40; ++round) {
    const double middle = (low + high) / 2;
    (StudentInside(middle, degrees_of_freedom) < 1 - outside ? low : high) = middle;
  }
  return high;
}

std::vector<size_t> EvenlySpaced(std::span<const Point> points, size_t count) {
  std::vector<size_t> chosen;
  for (size_t i = 0; i < std::min(count, points.size()); ++i) {
    size_t index = i;
    if (points.size() > count) {
      const double x =
          std::lerp(points.front().x, points.back().x, static_cast<double>(i) / static_cast<double>(count - 1));
      index = std::min<size_t>(std::ranges::lower_bound(points, x, {}, &Point::x) - points.begin(), points.size() - 1);
      if (index > 0 && x - points[index - 1].x < points[index].x - x) --index;
    }
    if (chosen.empty() || index != chosen.back()) chosen.push_back(index);
  }
  return chosen;
}

Trend JudgeTrend(std::span<const Point> points, double least_rate, int tests) {
  const Differences differences = DifferencesOf(points);
  const Estimate all(differences);
  if (differences.size() < kLeastDifferences) return all.As(Trend::kUnknown);
  const double outside = 0.05 / std::max(tests, 1);
  if (const auto growth = FindGrowth(differences, least_rate, outside)) return *growth;

  // A leak that began near the end of a long run, and has taken the series where it has never been.
  if (points.size() > 2 * kMostDifferences) {
    const auto recent = points.last(std::max(points.size() / 6, 2 * kLeastDifferences));
    const Estimate late(DifferencesOf(recent));
    const auto earlier = points.first(points.size() - recent.size() / 2);
    if (late.count >= kLeastDifferences && late.IsGrowth(least_rate, outside / 50) &&
        points.back().y > std::ranges::max(earlier, {}, &Point::y).y) {
      return late.As(Trend::kGrowing);
    }
  }

  Trend trend = all.As(Trend::kFlat);
  const double rise = points.back().y - points.front().y;
  const Difference jump = std::ranges::max(differences, {}, &Difference::rise);
  const auto is_large = [&](const Difference& d) { return std::abs(d.rise) > 0.3 * jump.rise; };
  const Climbs climbs(differences);
  if (jump.rise > 0 && rise > 0.7 * jump.rise && rise < 1.4 * jump.rise &&
      std::ranges::count_if(differences, is_large) == 1) {
    trend = {Trend::kStep, trend.rate, trend.error, jump.rise, jump.end};
    // The differences may span several epochs.
    double steepest = 0;
    for (size_t i = 1; i < points.size(); ++i) {
      const double step = points[i].y - points[i - 1].y;
      if (points[i].x > jump.end - jump.span && points[i].x <= jump.end && step > steepest) {
        steepest = step;
        trend.at = points[i].x;
      }
    }
    if (steepest < 0.5 * jump.rise) trend = {Trend::kPlateau, trend.rate, trend.error, rise, jump.end};
  } else if (climbs.HasStopped() && rise > jump.rise) {
    trend = {Trend::kPlateau, trend.rate, trend.error, rise, climbs.stairs.back().end};
  }
  return trend;
}

}  // namespace memcreep
