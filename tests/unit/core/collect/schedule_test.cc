#include "core/collect/schedule.h"

#include <catch2/catch.hpp>

namespace memcreep {

TEST_CASE("walks get rarer while nothing moves, and come back as soon as something has") {
  constexpr uint64_t kLevel = 500 << 20, kStep = 3 << 20;
  Schedule schedule;
  for (int walk = 0; walk < 5; ++walk) schedule.NoteLevels(kLevel, kLevel);
  schedule.Charge(Schedule::kOptional, 80s, 1ms);
  CHECK_FALSE(schedule.IsPeriodicWalkDue(100s, kLevel + kStep));
  CHECK(schedule.IsPeriodicWalkDue(100s, kLevel + 2 * kStep));
  CHECK(schedule.IsPeriodicWalkDue(160s, kLevel));
  // Slow copying adds up.
  schedule.NoteLevels(kLevel, kLevel + kStep);
  schedule.NoteLevels(kLevel, kLevel + 2 * kStep);
  CHECK(schedule.IsPeriodicWalkDue(100s, kLevel));
}

TEST_CASE("a climb from high to high leaves walks for the boundaries") {
  constexpr Duration kWalk = 20ms;
  Schedule schedule;
  const auto walks_allowed = [&](Schedule::Purpose purpose) {
    int walks = 0;
    for (; schedule.MayWalk(purpose, 0s); ++walks) schedule.Charge(purpose, 0s, kWalk);
    return walks;
  };
  CHECK(walks_allowed(Schedule::kHigh) == 15);
  CHECK(walks_allowed(Schedule::kEssential) == 10);
  CHECK(walks_allowed(Schedule::kOptional) == 3);
  CHECK(schedule.MayWalk(Schedule::kEssential, 1s));
  CHECK_FALSE(schedule.MayWalk(Schedule::kHigh, 1s));
}

TEST_CASE("a verdict gets its floors when the budget is spent, at a bounded cost and with no debt") {
  const auto walked = [](Duration walk, Schedule& schedule) {
    schedule.Charge(Schedule::kHigh, 0s, 500ms);
    std::vector<int> epochs;
    for (int epoch = 1; epoch <= 50; ++epoch) {
      const Schedule::Purpose purpose = schedule.NextBoundary(1s);
      if (!schedule.MayWalk(purpose, 0s)) continue;
      schedule.Charge(purpose, 0s, walk);
      epochs.push_back(epoch);
    }
    return epochs;
  };
  Schedule small;
  CHECK(walked(50ms, small) == std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 18, 22, 27, 33, 41});
  Schedule huge;
  CHECK(walked(1s, huge) == std::vector{1, 2, 3});
  CHECK(huge.MayWalk(Schedule::kEssential, 1s));
}

TEST_CASE("a walk that was dear for its many workers does not make their parent's dear") {
  Schedule schedule;
  schedule.Charge(Schedule::kHigh, 1s, 150ms, 3);
  CHECK(schedule.AreWalksCheap(1));
  CHECK_FALSE(schedule.AreWalksCheap(3));
}

TEST_CASE("once the epochs are long over, periodic walks give the floors again") {
  Schedule schedule;
  for (int epoch = 1; epoch <= 6; ++epoch) schedule.NextBoundary(epoch * 1s);
  CHECK(schedule.HasRounds(8s));
  CHECK_FALSE(schedule.HasRounds(13s));
}

TEST_CASE("censuses grow rarer, and the last is never more than a sixteenth of the run back") {
  Schedule schedule;
  int taken = 0;
  Duration last{};
  for (Duration age = 1s; age < 168h; age += Schedule::DetailInterval(age)) {
    if (schedule.IsCensusDue(age)) {
      last = age;
      ++taken;
    }
    REQUIRE(age - last <= age / 16);
  }
  CHECK(taken < 250);
}

}  // namespace memcreep
