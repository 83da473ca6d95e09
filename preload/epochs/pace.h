// Thins the marks of one counter, so that a run of any length has enough of them and no more. Pure.
//
// Every value is kept for as long as they come slowly enough, and what is slow enough rises with each one kept. Once
// one has been skipped, the next comes a fortieth of the process's age later: about 80 marks in 20 s, and 1,400 in a
// week.
#pragma once

#include <algorithm>

#include "preload/os/os.h"

namespace memcreep::shim {

class Pace {
 public:
  struct Allowance {
    uint32_t at_any_speed;
    uint64_t slower_ns;  // For each one kept.
  };
  // All of 150 epochs of 30 ms, or of 5,000 that take a second. All of 25 steps of 100 ms.
  static constexpr Allowance kEpochs{64, 200'000};
  static constexpr Allowance kCounters{10, 4 * os::kMillisecond};

  static uint64_t Gap(uint64_t age_ns) { return std::clamp(age_ns / 40, 200 * os::kMillisecond, 600 * os::kSecond); }

  bool Admit(uint64_t age_ns, Allowance allowance) {
    const uint64_t since = age_ns - std::min(age_ns, last_ns_);
    has_skipped_ = kept_ >= allowance.at_any_speed && since < Gap(age_ns) &&
                   (has_skipped_ || kept_ >= kMostInARow || since < kept_ * allowance.slower_ns);
    if (has_skipped_) return false;
    ++kept_;
    last_ns_ = age_ns;
    return true;
  }

  // The time for which a mark held the job must not make the job seem slow.
  void Resume(uint64_t age_ns) { last_ns_ = age_ns; }

 private:
  static constexpr uint32_t kMostInARow = 5000;

  uint64_t last_ns_ = 0;
  uint32_t kept_ = 0;
  bool has_skipped_ = false;
};

}  // namespace memcreep::shim
