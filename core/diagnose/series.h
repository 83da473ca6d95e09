// The floors that a verdict rests on, and the series over them that findings are made from.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "core/diagnose/trend.h"
#include "core/model/report.h"

namespace memcreep {

// What findings are told apart by: stacks that share a site are one.
struct SiteKey {
  Role role = Role::kMain;
  std::optional<FrameIndex> site;
  uint32_t path = 0;

  auto operator<=>(const SiteKey&) const = default;
};

// The epochs of a whole job, or of one rank in it.
class Scope {
 public:
  Scope(const Books& books, std::span<const Epoch> epochs, EpochSource source, std::optional<int> rank);

  const Books& books() const { return books_; }
  std::span<const Epoch> epochs() const { return epochs_; }
  bool is_timed() const { return source_ == EpochSource::kTime; }

  // The epochs whose floors are judged: at most a hundred, from one life of the main process.
  const std::vector<const Epoch*>& judged() const { return judged_; }

  // Where some of those had no page walk, how fast workers were copying when last seen, per epoch. Otherwise 0.
  double UnseenCopyRate() const;

  // Whether so much of them could not be read that growth may have gone unseen.
  bool HasBlindSpots() const;

  bool Includes(uint32_t group) const { return !rank_ || books_.groups[group].rank == rank_; }
  SiteKey KeyOf(const Share& share) const {
    return {books_.groups[share.group].role, books_.stacks[share.stack].site, share.path};
  }

  Accounts AccountsOf(const Balance& balance, std::optional<Role> role = std::nullopt) const;
  int CountProcesses(const Balance& balance, Role role) const;

  // x is the epoch's number, or the time in slices.
  std::vector<Point> Series(const std::function<int64_t(const Balance&)>& amount) const;
  std::map<SiteKey, std::vector<Point>> SeriesBySite(const std::function<bool(Account)>& counts) const;

  // What each site holds in `balance` beyond what it holds in `base`, which may be null.
  std::map<SiteKey, int64_t> RiseBySite(const Balance& balance, const Balance* base,
                                        const std::function<bool(Account)>& counts) const;

  // Thresholds are per epoch. This scales them for a log that counts steps, whether it skips numbers or has thousands.
  double threshold_scale() const { return threshold_scale_; }

  Growth GrowthOf(double rate, double error) const;
  double seconds_per_unit() const { return seconds_per_unit_; }
  int64_t EpochAt(double x) const;

 private:
  double X(const Epoch& epoch) const;

  const Books& books_;
  std::span<const Epoch> epochs_;
  EpochSource source_;
  std::optional<int> rank_;
  std::vector<const Epoch*> judged_;
  double seconds_per_unit_ = 1;
  double threshold_scale_ = 1;
};

// What one site gained between two balances.
struct SiteGain {
  Account account = Account::kHeap;  // The one that gained the most.
  std::vector<StackIndex> stacks;    // Those that gained in it, the most first.
  int64_t held = 0, gained = 0;
  bool is_in_arena = false;
  // Of the blocks that the first stack gained. A mean over all would be swayed by one sample of a tiny block.
  std::optional<double> block_bytes;
};
SiteGain ChangeOfSite(const Scope& scope, const SiteKey& key, const Balance& balance, const Balance* base,
                      const std::function<bool(Account)>& counts);

}  // namespace memcreep
