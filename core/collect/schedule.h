// When the collector reads what. Pure: times come in as arguments, and count from the collector's start.
#pragma once

#include <algorithm>

#include "core/base/system.h"

namespace memcreep {

class Schedule {
 public:
  // A tick costs about 60 µs for each process.
  static int64_t TickInterval(int64_t age, size_t processes = 1) {
    return std::max(age < 60 * kSecond ? 100 * kMillisecond : kSecond,
                    static_cast<int64_t>(processes) * 2 * kMillisecond);
  }

  // The journal takes the highest tick of each of these.
  static int64_t KeptTickInterval(int64_t age) { return std::clamp(age / 200, 100 * kMillisecond, 60 * kSecond); }

  // The ledgers are read this often, so that a job with no epochs can be judged on time slices.
  static int64_t DetailInterval(int64_t age) { return std::clamp(age / 40, 500 * kMillisecond, 600 * kSecond); }

  // Page walks cost milliseconds and stall the job's mmap calls, so they are paid for from budgets of CPU time:
  // 0.4% for boundaries and all-time highs, and 0.1% for the rest. One may be overdrawn once, and is then repaid.
  // Highs stop short of the end of theirs, since a job's first climb would leave nothing for its floors.
  // The few walks that a verdict cannot do without may then draw on a reserve, which is never refilled.
  enum Purpose { kEssential, kHigh, kOptional, kForVerdict };
  bool MayWalk(Purpose purpose, int64_t age) const {
    if (purpose == kForVerdict) return MayWalk(kEssential, age) || spent_[kForVerdict] < 3 * kSecond;
    if (purpose == kOptional) return spent_[kOptional] < 60 * kMillisecond + age / 1000;
    return spent_[kEssential] + spent_[kHigh] < (purpose == kEssential ? 500 : 300) * kMillisecond + age / 250;
  }
  void Charge(Purpose purpose, int64_t age, int64_t cpu_ns) {
    spent_[purpose == kForVerdict && MayWalk(kEssential, age) ? kEssential : purpose] += cpu_ns;
    last_walk_ = age;
  }

  // Call once for each new epoch. A verdict needs the first dozen, and then one whenever there are a quarter more.
  Purpose NextBoundary() {
    if (++boundaries_ > 12 && boundaries_ < needed_boundary_ + needed_boundary_ / 4) return kEssential;
    needed_boundary_ = boundaries_;
    return kForVerdict;
  }

  int64_t SinceLastWalk(int64_t age) const { return age - last_walk_; }
  bool IsPeriodicWalkDue(int64_t age) const {
    return SinceLastWalk(age) >= std::clamp(age / 8, kSecond, 600 * kSecond);
  }

 private:
  std::array<int64_t, 4> spent_{};
  int64_t boundaries_ = 0, needed_boundary_ = 0;
  int64_t last_walk_ = 0;
};

}  // namespace memcreep
