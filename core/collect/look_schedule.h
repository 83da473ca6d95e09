// When a heap is looked at: once a line is a suspect, and again each time that its gain has doubled. Pure.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "core/base/time.h"

namespace memcreep {

class LookSchedule {
 public:
  using Gains = absl::flat_hash_map<uint64_t, int64_t>;

  bool IsReviewDue(Duration age) {
    if (age < next_review_) return false;
    next_review_ = age + std::clamp<Duration>(age / 24, 90ms, 30s);
    return true;
  }

  // How much a look at these would tell that is new. 0 if it is not worth its time now. Looks get half a percent of
  // the run. A line that has never been looked at may draw on a reserve, which is never refilled.
  int64_t Worth(const Gains& gains, Duration age) const {
    int64_t worth = 0;
    for (const auto& [site, gain] : gains) {
      const auto looked = looked_.find(site);
      const Duration allowance = age / 200 + (looked == looked_.end() && gain >= kMuchBytes ? 12s : 4s);
      if (spent_ < allowance && age >= next_look_ && (looked == looked_.end() || gain >= 2 * looked->second))
        worth += gain;
    }
    return worth;
  }

  // Scanning native memory takes the most time, which a small gain is not worth.
  static bool IsThorough(const Gains& gains) {
    return std::ranges::any_of(gains, [](const auto& site) { return site.second >= kMuchBytes; });
  }

  void Begin(const Gains& gains) {
    before_ = looked_;
    for (const auto& [site, gain] : gains) looked_[site] = std::max(looked_[site], gain);
  }

  // One that found no block alive, as in a worker that ended meanwhile, may be made again.
  void End(Duration age, Duration cpu, bool has_told) {
    spent_ += cpu;
    next_look_ = age + std::max<Duration>(cpu, has_told ? 0s : age / 8);
    if (!has_told) looked_ = before_;
  }

 private:
  static constexpr int64_t kMuchBytes = 12 << 20;

  Gains looked_, before_;
  Duration spent_{}, next_review_{}, next_look_{};
};

}  // namespace memcreep
