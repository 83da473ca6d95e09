#include "preload/engine/sampler.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "core/ledger/text.h"
#include "preload/arch/arch.h"

// libm is not used: it would be one more library in every process, and it touches errno.
namespace memcreep::shim {
namespace {

// -log(bits / 2^53), for bits in [1, 2^53].
double NegativeLog(uint64_t bits) {
  const int exponent = static_cast<int>(std::bit_width(bits)) - 1;
  const double mantissa = static_cast<double>(bits) / static_cast<double>(uint64_t{1} << exponent);
  const double z = (mantissa - 1) / (mantissa + 1);
  double series = 0;
#pragma GCC unroll 10
  for (int n = 19; n >= 1; n -= 2) series = series * z * z + 1.0 / n;
  const double result = (53 - exponent) * std::numbers::ln2 - 2 * z * series;
  return result > 0 ? result : 0;
}

// 1 - exp(-x), for x in (0, 2), by halving x until a short series is exact.
double HitChance(double x) {
  int halvings = 0;
  for (; x > 1.0 / 64; ++halvings) x /= 2;
  double chance = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))));
  for (; halvings > 0; --halvings) chance *= 2 - chance;
  return chance;
}

uint64_t LeastCertainSize(uint64_t period) { return period <= 1 ? 1 : 2 * period; }

}  // namespace

Gap DrawGap(uint64_t& random_state, uint64_t period) {
  if (period <= 1) return {0, 0, period};
  random_state += 0x9e3779b97f4a7c15;
  const uint64_t bits = (ledger::Mix(ledger::Mix(0, random_state), random_state) >> 11) + 1;
  const uint64_t gap = arch::InDefaultFloatMode(bits, [period](uint64_t input) {
    return static_cast<uint64_t>(NegativeLog(input) * static_cast<double>(period));
  });
  const uint64_t countdown = std::min(gap, LeastCertainSize(period) - 1);
  return {countdown, gap - countdown, period};
}

bool IsSampled(const Gap& gap, uint64_t size) {
  // The allocator may have called a hook itself since, which took more off the countdown.
  const uint64_t overshoot = std::min(0 - gap.countdown, size);
  return overshoot > gap.beyond || size >= LeastCertainSize(gap.period);
}

uint64_t SampleWeight(uint64_t size, uint64_t period) {
  if (size >= LeastCertainSize(period)) return size;
  return arch::InDefaultFloatMode(size, [period](uint64_t input) {
    const auto bytes = static_cast<double>(input);
    return static_cast<uint64_t>(2 * bytes / HitChance(bytes / static_cast<double>(period)) + 1) / 2;
  });
}

}  // namespace memcreep::shim
