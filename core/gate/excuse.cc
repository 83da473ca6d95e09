#include "core/gate/excuse.h"

#include <algorithm>
#include <set>

#include "core/diagnose/diagnose.h"
#include "core/diagnose/series.h"
#include "core/gate/suppressions.h"

namespace memcreep {
namespace {

using Owner = std::pair<StackIndex, uint32_t>;  // A stack and a path.

class StackMatcher {
 public:
  StackMatcher(const std::vector<std::string>& patterns, const Report& report) : patterns_(patterns), report_(report) {}

  std::optional<size_t> FirstPattern(Owner owner) {
    size_t first = FirstFor(report_.paths[owner.second]);
    for (const FrameIndex index : report_.stacks[owner.first].frames) {
      const auto [known, is_new] = frames_.try_emplace(index);
      if (is_new) {
        const Frame& frame = report_.frames[index];
        const std::string place = frame.file.empty() ? "" : frame.file + ":" + std::to_string(frame.line);
        known->second =
            std::min({FirstFor(frame.function), FirstFor(frame.file), FirstFor(place), FirstFor(frame.module)});
      }
      first = std::min(first, known->second);
    }
    return first < patterns_.size() ? std::optional(first) : std::nullopt;
  }

 private:
  size_t FirstFor(std::string_view text) const {
    return std::ranges::find_if(patterns_, [&](const std::string& pattern) { return PatternMatches(pattern, text); }) -
           patterns_.begin();
  }

  const std::vector<std::string>& patterns_;
  const Report& report_;
  std::map<FrameIndex, size_t> frames_;
};

std::map<Owner, int64_t> GainsByOwner(const Scope& scope) {
  std::map<Owner, int64_t> gains;
  for (const auto& [epoch, sign] : {std::pair(scope.judged().back(), 1), std::pair(scope.judged().front(), -1)}) {
    for (const Share& share : epoch->floor->shares) {
      if (IsInTotal(share.account)) gains[{share.stack, share.path}] += sign * share.bytes;
    }
  }
  return gains;
}

void StrikeOut(const std::set<Owner>& excused, bool with_slack, Balance& floor) {
  std::erase_if(floor.shares, [&](const Share& share) {
    if (!excused.contains({share.stack, share.path})) return false;
    floor.accounts[share.account] -= share.bytes;
    const auto group = std::ranges::find(floor.groups, static_cast<uint32_t>(share.group), &GroupBalance::group);
    if (group != floor.groups.end()) group->accounts[share.account] -= share.bytes;
    return true;
  });
  // No stack owns these, but they grow with the leak that is excused.
  for (const Account account : {Account::kPageTables, Account::kMemcreep, Account::kAllocatorSlack}) {
    if (account == Account::kAllocatorSlack && !with_slack) continue;
    floor.accounts[account] = 0;
    for (GroupBalance& group : floor.groups) group.accounts[account] = 0;
  }
}

}  // namespace

std::vector<SuppressionUse> ExcuseSuppressed(const std::vector<std::string>& patterns, Report& report) {
  std::vector<SuppressionUse> uses;
  uses.reserve(patterns.size());
  for (const std::string& pattern : patterns) uses.push_back({pattern});
  const Scope whole(report, report.epochs, report.epoch_source, std::nullopt);
  if (patterns.empty() || report.diagnosis.verdict == Verdict::kInconclusive || whole.judged().empty()) return uses;

  // Only stacks that gained: striking out one that shrinks would make the rest seem to grow.
  StackMatcher matcher(patterns, report);
  std::set<Owner> excused;
  for (const auto& [owner, gain] : GainsByOwner(whole)) {
    const std::optional<size_t> pattern = gain > 0 ? matcher.FirstPattern(owner) : std::nullopt;
    if (!pattern) continue;
    uses[*pattern].bytes += gain;
    excused.insert(owner);
  }
  if (excused.empty()) return uses;

  const bool fragments_elsewhere = std::ranges::any_of(report.diagnosis.findings, [&](const Finding& finding) {
    return finding.cause == Cause::kFragmentation && !excused.contains({finding.stack, 0});
  });
  Books rest = report;
  const auto strike_out = [&](Course& course) {
    for (Epoch& epoch : course.epochs) {
      if (epoch.floor) StrikeOut(excused, !fragments_elsewhere, *epoch.floor);
    }
  };
  strike_out(rest);
  for (Host& host : rest.hosts) {
    if (host.course) strike_out(*host.course);
  }
  report.diagnosis = Diagnose(rest).diagnosis;
  return uses;
}

}  // namespace memcreep
