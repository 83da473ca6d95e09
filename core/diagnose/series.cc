#include "core/diagnose/series.h"

#include <algorithm>

namespace memcreep {
namespace {

constexpr size_t kMostJudged = 97;
// In a longer run, what counts is how much it has grown in all.
constexpr double kEpochsForFullThreshold = 100;

using Epochs = std::vector<const Epoch*>;

Epochs LongestLife(std::span<const Epoch> epochs) {
  std::map<int, Epochs> lives;
  for (const Epoch& epoch : epochs) {
    if (epoch.floor) lives[epoch.life].push_back(&epoch);
  }
  Epochs longest;
  for (auto& [life, floors] : lives) {
    if (floors.size() >= longest.size()) longest = std::move(floors);
  }
  return longest;
}

Epochs Measured(const Epochs& floors) {
  Epochs measured;
  std::ranges::copy_if(floors, std::back_inserter(measured),
                       [](const Epoch* epoch) { return epoch->floor->is_measured; });
  return measured;
}

// Copied pages show only at a page walk, so floors that were carried forward would turn a slope into stairs.
Epochs PreferMeasured(const Epochs& floors) {
  const Epochs measured = Measured(floors);
  if (measured.size() <= kLeastDifferences) return floors;
  const double whole = floors.back()->floor->seconds - floors.front()->floor->seconds;
  const auto is_gap = [&](const Epoch* a, const Epoch* b) { return b->floor->seconds - a->floor->seconds > whole / 3; };
  const bool covers = !is_gap(floors.front(), measured.front()) && !is_gap(measured.back(), floors.back()) &&
                      std::ranges::adjacent_find(measured, is_gap) == measured.end();
  return covers ? measured : floors;
}

}  // namespace

Scope::Scope(const Books& books, std::span<const Epoch> epochs, EpochSource source, std::optional<int> rank)
    : books_(books), epochs_(epochs), source_(source), rank_(rank) {
  const Epochs floors = PreferMeasured(LongestLife(epochs));
  if (floors.size() >= 2) {
    const Epoch& first = *floors.front();
    const Epoch& last = *floors.back();
    const double seconds =
        is_timed() ? last.begin_seconds - first.begin_seconds : last.floor->seconds - first.floor->seconds;
    seconds_per_unit_ =
        std::max(seconds / (static_cast<double>(last.number) - static_cast<double>(first.number)), 1e-9);
  }
  if (!is_timed() && epochs.size() >= 2) {
    const double span = static_cast<double>(epochs.back().number) - static_cast<double>(epochs.front().number);
    threshold_scale_ = std::min(static_cast<double>(epochs.size() - 1), kEpochsForFullThreshold) / std::max(span, 1.0);
  }
  std::vector<Point> places;
  for (const Epoch* epoch : floors) places.push_back({X(*epoch), 0});
  for (const size_t index : EvenlySpaced(places, kMostJudged)) judged_.push_back(floors[index]);
}

double Scope::UnseenCopyRate() const {
  const Epochs measured = Measured(judged_);
  if (is_timed() || measured.size() < 2 || measured.size() == judged_.size()) return 0;
  const Epoch& before = *measured.end()[-2];
  const Epoch& last = *measured.back();
  const int64_t copied = AccountsOf(*last.floor)[Account::kCopied] - AccountsOf(*before.floor)[Account::kCopied];
  return static_cast<double>(copied) / std::max(X(last) - X(before), 1.0);
}

bool Scope::HasBlindSpots() const {
  const auto is_blind = [](const Epoch* epoch) { return epoch->floor->has_blind_spot; };
  return !judged_.empty() &&
         (is_blind(judged_.back()) || 5 * std::ranges::count_if(judged_, is_blind) > std::ssize(judged_));
}

double Scope::X(const Epoch& epoch) const {
  return is_timed() ? epoch.floor->seconds / seconds_per_unit_ : static_cast<double>(epoch.number);
}

int64_t Scope::EpochAt(double x) const {
  return std::ranges::min(judged_, {}, [&](const Epoch* epoch) { return std::abs(X(*epoch) - x); })->number;
}

Accounts Scope::AccountsOf(const Balance& balance, std::optional<Role> role) const {
  if (!rank_ && !role) return balance.accounts;
  Accounts accounts;
  for (const GroupBalance& group : balance.groups) {
    if (Includes(group.group) && (!role || books_.groups[group.group].role == role)) accounts += group.accounts;
  }
  return accounts;
}

int Scope::CountProcesses(const Balance& balance, Role role) const {
  int count = 0;
  for (const GroupBalance& group : balance.groups) {
    const Group& described = books_.groups[group.group];
    if (Includes(group.group) && described.role == role && !described.is_helper) count += group.processes;
  }
  return count;
}

std::vector<Point> Scope::Series(const std::function<int64_t(const Balance&)>& amount) const {
  std::vector<Point> points;
  for (const Epoch* epoch : judged_) points.push_back({X(*epoch), static_cast<double>(amount(*epoch->floor))});
  return points;
}

std::map<SiteKey, std::vector<Point>> Scope::SeriesBySite(const std::function<bool(Account)>& counts) const {
  const std::vector<Point> zeroes = Series([](const Balance&) { return 0; });
  std::map<SiteKey, std::vector<Point>> series;
  for (size_t i = 0; i < judged_.size(); ++i) {
    for (const Share& share : judged_[i]->floor->shares) {
      if (!Includes(share.group) || !counts(share.account)) continue;
      series.try_emplace(KeyOf(share), zeroes).first->second[i].y += static_cast<double>(share.bytes);
    }
  }
  return series;
}

std::map<SiteKey, int64_t> Scope::RiseBySite(const Balance& balance, const Balance* base,
                                             const std::function<bool(Account)>& counts) const {
  std::map<SiteKey, int64_t> rises;
  for (const auto& [side, sign] : {std::pair(&balance, 1), std::pair(base, -1)}) {
    if (side == nullptr) continue;
    for (const Share& share : side->shares) {
      if (Includes(share.group) && counts(share.account)) rises[KeyOf(share)] += sign * share.bytes;
    }
  }
  return rises;
}

Growth Scope::GrowthOf(double rate, double error) const {
  Growth growth{.bytes_per_second = rate / seconds_per_unit_, .error_bytes_per_second = error / seconds_per_unit_};
  if (!is_timed()) {
    growth.bytes_per_epoch = rate;
    growth.error_bytes = error;
  }
  return growth;
}

SiteGain ChangeOfSite(const Scope& scope, const SiteKey& key, const Balance& balance, const Balance* base,
                      const std::function<bool(Account)>& counts) {
  const auto for_each_share = [&](const std::function<void(const Share&, int)>& take) {
    for (const auto& [side, sign] : {std::pair(&balance, 1), std::pair(base, -1)}) {
      if (side == nullptr) continue;
      for (const Share& share : side->shares) {
        if (scope.Includes(share.group) && counts(share.account) && scope.KeyOf(share) == key) take(share, sign);
      }
    }
  };
  SiteGain change;
  Accounts gains;
  for_each_share([&](const Share& share, int sign) {
    gains[share.account] += sign * share.bytes;
    if (sign > 0) change.held += share.bytes;
    change.is_in_arena = change.is_in_arena || share.is_arena;
  });
  change.account = static_cast<Account>(std::ranges::max_element(gains.bytes) - gains.bytes.begin());
  change.gained = gains[change.account];

  std::map<StackIndex, int64_t> stacks;
  std::map<StackIndex, double> blocks;
  for_each_share([&](const Share& share, int sign) {
    if (share.account != change.account) return;
    stacks[share.stack] += sign * share.bytes;
    blocks[share.stack] += static_cast<double>(sign) * share.blocks;
  });
  for (const auto& [stack, gain] : stacks) {
    if (gain > 0) change.stacks.push_back(stack);
  }
  std::ranges::stable_sort(change.stacks, std::greater(), [&](StackIndex stack) { return stacks[stack]; });
  if (!change.is_in_arena && !change.stacks.empty() && blocks[change.stacks[0]] > 0.5) {
    change.block_bytes = static_cast<double>(stacks[change.stacks[0]]) / blocks[change.stacks[0]];
  }
  return change;
}

}  // namespace memcreep
