#include "preload/engine/sampler.h"

#include <array>
#include <catch2/catch.hpp>
#include <cfenv>
#include <cmath>

using memcreep::shim::DrawGap;
using memcreep::shim::Gap;
using memcreep::shim::IsSampled;
using memcreep::shim::SampleWeight;

namespace {

constexpr uint64_t kPeriod = 4096;

// Does what a hook does. Returns the block's weight, or 0 if it is not sampled.
uint64_t Offer(uint64_t size, Gap& gap, uint64_t& state) {
  if (!__builtin_sub_overflow(gap.countdown, size, &gap.countdown)) return 0;
  const bool sampled = IsSampled(gap, size);
  gap = DrawGap(state, kPeriod);
  return sampled ? SampleWeight(size, kPeriod) : 0;
}

}  // namespace

TEST_CASE("a sample weighs its size over its chance") {
  const uint64_t period = GENERATE(2, 4096, 512 << 10, 1 << 30);
  for (uint64_t size = 1; size < uint64_t{1} << 40; size = size * 3 + 1) {
    const auto bytes = static_cast<double>(size);
    const double exact = size >= 2 * period ? bytes : bytes / -std::expm1(-bytes / static_cast<double>(period));
    CHECK(static_cast<double>(SampleWeight(size, period)) == Approx(exact).epsilon(1e-9).margin(0.51));
  }
}

TEST_CASE("the weights of the samples add up to the bytes, whatever the size") {
  const uint64_t size = GENERATE(24, 1000, 4096, 2 * kPeriod - 1, 20'000);
  const uint64_t blocks = 100'000 * kPeriod / std::min(size, kPeriod) / 2;
  uint64_t state = size;
  Gap gap = DrawGap(state, kPeriod);
  double estimate = 0;
  for (uint64_t i = 0; i < blocks; ++i) estimate += static_cast<double>(Offer(size, gap, state));
  CHECK(estimate == Approx(static_cast<double>(blocks * size)).epsilon(0.015));
}

TEST_CASE("blocks of twice the period are all counted, and bias none of the blocks between them") {
  constexpr uint64_t kRounds = 400'000;
  const std::array<uint64_t, 5> sizes = {2 * kPeriod, 6000, 700, 3000, 5000};
  std::array<uint64_t, sizes.size()> estimates{};
  uint64_t state = 7;
  Gap gap = DrawGap(state, kPeriod);
  for (uint64_t round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < sizes.size(); ++i) estimates[i] += Offer(sizes[i], gap, state);
  }
  CHECK(estimates[0] == kRounds * sizes[0]);
  for (size_t i = 1; i < sizes.size(); ++i) {
    CHECK(static_cast<double>(estimates[i]) == Approx(static_cast<double>(kRounds * sizes[i])).epsilon(0.012));
  }
}

TEST_CASE("a period of one samples every block at its own size") {
  uint64_t state = 1;
  CHECK(DrawGap(state, 1).countdown == 0);
  CHECK(SampleWeight(3, 1) == 3);
}

TEST_CASE("the job's rounding mode and exception flags are left alone") {
  uint64_t state = 5;
  const uint64_t usual = DrawGap(state, 1 << 20).countdown;
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const uint64_t gap = DrawGap(state = 5, 1 << 20).countdown + 0 * SampleWeight(777, 1 << 20);
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(gap == usual);
  CHECK(raised == 0);
  CHECK(mode == FE_UPWARD);
}
