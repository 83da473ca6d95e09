#include "preload/sampler.h"

#include <catch2/catch.hpp>
#include <cfenv>
#include <cmath>

using memcreep::shim::DrawGap;
using memcreep::shim::SampleWeight;

TEST_CASE("a sample weighs its size over its chance") {
  const uint64_t period = GENERATE(2, 4096, 512 << 10, 1 << 30);
  for (uint64_t size = 1; size < uint64_t{1} << 40; size = size * 3 + 1) {
    const auto bytes = static_cast<double>(size);
    const double exact = bytes / -std::expm1(-bytes / static_cast<double>(period));
    CHECK(static_cast<double>(SampleWeight(size, period)) == Approx(exact).epsilon(1e-9).margin(0.51));
  }
}

TEST_CASE("the weights of the samples add up to the bytes, whatever the size") {
  constexpr uint64_t kPeriod = 4096;
  const uint64_t size = GENERATE(24, 1000, 4096, 20'000);
  const uint64_t blocks = 100'000 * kPeriod / std::min(size, kPeriod) / 2;
  uint64_t state = size;
  uint64_t countdown = DrawGap(state, kPeriod);
  double estimate = 0;
  for (uint64_t i = 0; i < blocks; ++i) {
    const bool due = size > countdown;
    if (due) estimate += static_cast<double>(SampleWeight(size, kPeriod));
    countdown = due ? DrawGap(state, kPeriod) : countdown - size;
  }
  CHECK(estimate == Approx(static_cast<double>(blocks * size)).epsilon(0.015));
}

TEST_CASE("a period of one samples every block at its own size") {
  uint64_t state = 1;
  CHECK(DrawGap(state, 1) == 0);
  CHECK(SampleWeight(3, 1) == 3);
}

TEST_CASE("the job's rounding mode and exception flags are left alone") {
  uint64_t state = 5;
  const uint64_t usual = DrawGap(state, 1 << 20);
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const uint64_t gap = DrawGap(state = 5, 1 << 20) + 0 * SampleWeight(777, 1 << 20);
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(gap == usual);
  CHECK(raised == 0);
  CHECK(mode == FE_UPWARD);
}
