#include "core/collect/schedule.h"

#include <catch2/catch.hpp>

namespace memcreep {

TEST_CASE("a climb from high to high leaves walks for the boundaries") {
  constexpr int64_t kWalk = 20 * kMillisecond;
  Schedule schedule;
  const auto walks_allowed = [&](Schedule::Purpose purpose) {
    int walks = 0;
    for (; schedule.MayWalk(purpose, 0); ++walks) schedule.Charge(purpose, 0, kWalk);
    return walks;
  };
  CHECK(walks_allowed(Schedule::kHigh) == 15);
  CHECK(walks_allowed(Schedule::kEssential) == 10);
  CHECK(walks_allowed(Schedule::kOptional) == 3);
  CHECK(schedule.MayWalk(Schedule::kEssential, kSecond));
  CHECK_FALSE(schedule.MayWalk(Schedule::kHigh, kSecond));
}

}  // namespace memcreep
