#include "core/diagnose/trend.h"

#include <catch2/catch.hpp>
#include <random>

using memcreep::JudgeTrend;
using memcreep::Point;
using memcreep::Trend;

namespace {

std::vector<Point> FloorsAt(const std::vector<double>& levels) {
  std::vector<Point> points;
  points.reserve(levels.size());
  for (const double level : levels) points.push_back({static_cast<double>(points.size() + 1), level});
  return points;
}

Trend TrendOfLevels(const std::vector<double>& levels) { return JudgeTrend(FloorsAt(levels), 1); }

// The share of simulated runs that are called growing.
double GrowingShare(size_t epochs, double rate, double jitter, double drift) {
  std::mt19937 random(11);
  std::normal_distribution<double> noise;
  int growing = 0;
  for (int run = 0; run < 1000; ++run) {
    std::vector<double> levels(epochs);
    double walk = 0;
    for (double& level : levels) level = (walk += rate + drift * noise(random)) + jitter * noise(random);
    growing += TrendOfLevels(levels).shape == Trend::kGrowing;
  }
  return growing / 1000.0;
}

}  // namespace

TEST_CASE("Student's quantiles match the tables") {
  CHECK(memcreep::StudentQuantile(0.05, 1) == Approx(12.706).margin(0.001));
  CHECK(memcreep::StudentQuantile(0.05, 4) == Approx(2.776).margin(0.001));
  CHECK(memcreep::StudentQuantile(0.01, 11) == Approx(3.106).margin(0.001));
}

TEST_CASE("steady growth has the mean and the t-interval of its differences") {
  const Trend trend = TrendOfLevels({100, 109, 120, 129, 140});
  CHECK(trend.shape == Trend::kGrowing);
  CHECK(trend.rate == Approx(10));
  CHECK(trend.error == Approx(3.182 * 1.1547 / 2).epsilon(0.001));
}

TEST_CASE("three differences decide nothing") { CHECK(TrendOfLevels({100, 200, 300, 400}).shape == Trend::kUnknown); }

TEST_CASE("growth under the threshold is flat") {
  CHECK(TrendOfLevels({0, 0.9, 1.8, 2.7, 3.6, 4.5}).shape == Trend::kFlat);
}

TEST_CASE("one jump is a step") {
  const Trend trend = TrendOfLevels({100, 100.2, 100, 180, 180.1, 180, 180.3});
  CHECK(trend.shape == Trend::kStep);
  CHECK(trend.rise == Approx(80));
  CHECK(trend.at == 4);
  CHECK(TrendOfLevels({100, 100, 100, 100, 100, 100, 180}).shape == Trend::kStep);
}

TEST_CASE("growth that has stopped is a plateau, however long it lasted") {
  CHECK(TrendOfLevels({0, 26, 52, 65, 65, 65, 65}).shape == Trend::kPlateau);
  const Trend late = TrendOfLevels({0, 10, 20, 30, 40, 50, 60, 70, 80, 80, 80.1});
  CHECK(late.shape == Trend::kPlateau);
  CHECK(late.at == 9);
}

TEST_CASE("a leak is not hidden by a jump, a long warm-up, a late start, or coming every other epoch") {
  const auto levels = GENERATE(
      std::vector<double>{0, 5, 10, 215, 220, 225, 230}, std::vector<double>{0, 100, 200, 205, 210, 215, 220},
      std::vector<double>{0, 0, 0, 0, 0, 0, 0, 0, 5, 10, 15, 20}, std::vector<double>{0, 10, 10, 20, 20, 30, 30});
  const Trend trend = TrendOfLevels(levels);
  CHECK(trend.shape == Trend::kGrowing);
  CHECK(trend.rate == Approx(5));
}

TEST_CASE("a sawtooth is not a leak") {
  CHECK(TrendOfLevels({0, 10, 20, 30, 0, 10, 20, 30}).shape == Trend::kFlat);
  CHECK(TrendOfLevels({35, 0, 105, 70, 175, 35, 140}).shape == Trend::kFlat);
}

TEST_CASE("a leak in the last tenth of a long run is found") {
  std::vector<double> levels(90);
  for (size_t i = 78; i < levels.size(); ++i) levels[i] = levels[i - 1] + 8;
  CHECK(TrendOfLevels(levels).shape == Trend::kGrowing);
}

TEST_CASE("noise is rarely called growth, and a slow leak stands clear of it in a long run") {
  CHECK(GrowingShare(7, 0, 20, 0) < 0.01);
  CHECK(GrowingShare(90, 0, 20, 0) < 0.01);
  CHECK(GrowingShare(7, 0, 0, 20) < 0.06);
  CHECK(GrowingShare(90, 2, 5, 0) > 0.95);
}
