#include "core/diagnose/levels.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/diagnose/evidence.h"
#include "core/diagnose/library_site.h"
#include "core/diagnose/weighed_holders.h"
#include "core/model/units.h"

namespace memcreep {
namespace {

using enum Account;

constexpr int64_t kLeastPeak = 128 * kMiB;
constexpr int64_t kLeastFileCache = 32 * kMiB;
constexpr int64_t kLeastCopied = 32 * kMiB;
constexpr size_t kMostFiles = 5;

std::string Bytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

// The floor or peak that has the most in one account.
const Balance* Fullest(const Scope& scope, Account account) {
  const Balance* fullest = nullptr;
  const auto amount = [&](const Balance& balance) {
    int64_t sum = 0;
    for (const Share& share : balance.shares.List())
      sum += share.account == account && scope.Includes(share.group) ? share.bytes : 0;
    return sum;
  };
  int64_t most = 0;
  for (const Epoch& epoch : scope.epochs()) {
    for (const Balance* balance : {&epoch.peak, epoch.floor ? &*epoch.floor : nullptr}) {
      if (balance == nullptr || balance->accounts[account] == 0 || amount(*balance) <= most) continue;
      most = amount(*balance);
      fullest = balance;
    }
  }
  return fullest;
}

struct Peak {
  const Balance* top = nullptr;
  const Balance* base = nullptr;
  const Epoch* epoch = nullptr;
};

// The highest of the peaks that stand far above the floors on both sides.
Peak HighestTallPeak(const Scope& scope) {
  const auto pointer = [](const std::optional<Balance>& balance) { return balance ? &*balance : nullptr; };
  const Balance* opening = pointer(scope.course().opening);
  const auto total = [&](const Balance* balance) {
    return balance != nullptr ? scope.AccountsOf(*balance).total() : 0;
  };
  Peak highest;
  const auto consider = [&](const Peak& peak) {
    const int64_t rise = total(peak.top) - total(peak.base);
    if (peak.base != nullptr && rise >= std::max(kLeastPeak, total(peak.base) / 4) &&
        total(peak.top) > total(highest.top))
      highest = peak;
  };
  consider({pointer(scope.course().startup_peak), opening});
  const Balance* before = opening;
  for (const Epoch& epoch : scope.epochs()) {
    const Balance* after = epoch.floor ? &*epoch.floor : nullptr;
    // A time slice's floor may come before its peak, and then the next one tells whether the rise lasted.
    const Epoch* next = &epoch + 1;
    if (scope.is_timed() && next != scope.epochs().data() + scope.epochs().size() && next->floor) after = &*next->floor;
    consider({&epoch.peak, total(after) > total(before) ? after : before, &epoch});
    if (epoch.floor) before = &*epoch.floor;
  }
  return highest;
}

void FindPeak(const Scope& scope, Diagnosis& diagnosis) {
  const auto [top, base, epoch] = HighestTallPeak(scope);
  if (top == nullptr) return;
  const int64_t rise = scope.AccountsOf(*top).total() - scope.AccountsOf(*base).total();
  const auto counts = [](Account account) { return account != kFileCache; };
  auto [key, gain] = Largest(scope.RiseBySite(*top, base, counts));
  const int64_t in_workers =
      scope.AccountsOf(*top, Role::kWorkers).total() - scope.AccountsOf(*base, Role::kWorkers).total();
  if (gain < rise / 10) key = {in_workers > rise / 2 ? Role::kWorkers : Role::kMain};
  // In an epoch that no floor closed, a leak's own gain looks like a peak.
  const auto is_same_leak = [&, site = key.site](const Finding& f) { return f.is_growing && f.site == site; };
  if (epoch != nullptr && !epoch->floor && std::ranges::any_of(diagnosis.findings, is_same_leak)) return;

  const SiteGain change = ChangeOfSite(scope, key, *top, base, counts);
  Finding finding = FindingAt(Cause::kPeak, key, change, *top, scope);
  finding.bytes = rise;
  if (epoch != nullptr && !scope.is_timed()) finding.epoch = epoch->number;
  const std::string when = finding.epoch      ? absl::StrCat("In ", scope.course().epoch_unit, " ", *finding.epoch)
                           : epoch != nullptr ? "At " + FormatDuration(top->seconds)
                                              : "Before the first " + scope.course().epoch_unit;
  finding.is_start_up = epoch == nullptr;
  finding.activity = top->phase.empty() ? ActivityOf(scope.books().stacks[finding.stack], scope.books()) : top->phase;
  finding.evidence =
      absl::StrCat(when, finding.activity.empty() ? "" : ", during " + finding.activity + ",", " memory reached ",
                   Bytes(scope.AccountsOf(*top).total()), ", ", Bytes(rise), " above the floor.");
  if (key.site && change.block_bytes) {
    finding.block_bytes = change.block_bytes;
    finding.blocks = static_cast<double>(change.gained) / *change.block_bytes;
  }
  if (key.site) absl::StrAppend(&finding.evidence, " This line held ", Bytes(gain), " of that.");
  if (in_workers > rise / 10) {
    absl::StrAppend(&finding.evidence, " ", scope.CountProcesses(*top, Role::kWorkers), " workers held ",
                    Bytes(in_workers), " of the rise.");
  }
  diagnosis.findings.push_back(std::move(finding));
}

// With no samples, it is the holder that tells data from the interpreter's own pages.
void FindWeighedCopies(const Scope& scope, Diagnosis& diagnosis) {
  Finding finding{.cause = Cause::kCopyOnWrite, .role = Role::kWorkers};
  for (const Epoch& epoch : scope.epochs()) {
    if (scope.AccountsOf(epoch.peak)[kCopied] <= finding.bytes) continue;
    finding.bytes = scope.AccountsOf(epoch.peak)[kCopied];
    finding.processes = scope.CountProcesses(epoch.peak, Role::kWorkers);
  }
  if (finding.bytes < kLeastCopied || WeighedHoldersOf(finding, scope.books()).empty()) return;
  finding.evidence =
      absl::StrCat("Forked workers have copied ", Bytes(finding.bytes), " of their parent's pages. No RSS shows it.");
  diagnosis.findings.push_back(std::move(finding));
}

// Workers that restart each epoch, or that have copied all there is, cost memory without making it grow.
void FindSteadyCopies(const Scope& scope, Diagnosis& diagnosis) {
  const Balance* balance = Fullest(scope, kCopied);
  if (std::ranges::count(diagnosis.findings, Cause::kCopyOnWrite, &Finding::cause) != 0) return;
  if (scope.books().is_attached) return FindWeighedCopies(scope, diagnosis);
  if (balance == nullptr) return;
  const AccountTest counts = Only(kCopied);
  const auto [key, bytes] = Largest(scope.RiseBySite(*balance, nullptr, counts));
  const int64_t copied = scope.AccountsOf(*balance)[kCopied];
  // Every worker copies some of the interpreter and its modules, which nobody can change.
  if (bytes < kLeastCopied || bytes < copied / 4) return;
  Finding finding =
      FindingAt(Cause::kCopyOnWrite, key, ChangeOfSite(scope, key, *balance, nullptr, counts), *balance, scope);
  finding.evidence =
      absl::StrCat("Forked workers copy ", Bytes(bytes), " of what this line built in their parent. No RSS shows it.");
  diagnosis.findings.push_back(std::move(finding));
}

// Of one file, or of all.
Growth GrowthOfCache(const Scope& scope, std::optional<uint32_t> path) {
  const std::vector<const Epoch*> epochs = EvenlySpacedFloors(scope.course());
  Points floors;
  for (const Epoch* epoch : epochs) {
    Point& floor = floors.emplace_back(Point{epoch->position, 0});
    for (const Share& share : epoch->floor->shares.List()) {
      if (share.account == kFileCache && share.path == path.value_or(share.path) && scope.Includes(share.group))
        floor.y += static_cast<double>(share.bytes);
    }
  }
  const Trend trend = JudgeTrend(floors, {.least_gain = 8 * kMiB});
  if (trend.shape == Trend::kUnknown) return {};
  if (scope.is_timed()) return {std::nullopt, std::nullopt, trend.rate, trend.error};
  const double seconds =
      std::max(epochs.back()->floor->seconds - epochs[0]->floor->seconds, 1e-9) / (floors.back().x - floors[0].x);
  return {trend.rate, trend.error, trend.rate / seconds, trend.error / seconds};
}

void FindFileCache(const Scope& scope, Diagnosis& diagnosis) {
  const Balance* balance = Fullest(scope, kFileCache);
  if (balance == nullptr) return;
  const AccountTest counts = Only(kFileCache);
  struct File {
    int64_t bytes = 0;
    std::map<SiteKey, int64_t> sites;
  };
  std::map<uint32_t, File> by_path;
  int64_t all = 0;
  for (const auto& [key, bytes] : scope.RiseBySite(*balance, nullptr, counts)) {
    by_path[key.path].bytes += bytes;
    by_path[key.path].sites[key] = bytes;
    all += bytes;
  }
  std::vector<File> files;
  files.reserve(by_path.size());
  for (auto& [path, file] : by_path) files.push_back(std::move(file));
  std::ranges::stable_sort(files, std::greater(), &File::bytes);
  for (const File& file : std::span(files).first(std::min(files.size(), kMostFiles))) {
    // A data set in many small shards is named by its largest.
    const bool is_shard = file.bytes < kLeastFileCache;
    if (is_shard && (&file != files.data() || all < 2 * kLeastFileCache)) break;
    const SiteKey key = Largest(file.sites).first;
    Finding finding =
        FindingAt(Cause::kFileCache, key, ChangeOfSite(scope, key, *balance, nullptr, counts), *balance, scope);
    finding.bytes = is_shard ? all : file.bytes;
    finding.growth = GrowthOfCache(scope, is_shard ? std::nullopt : std::optional(key.path));
    finding.evidence =
        absl::StrCat(Bytes(finding.bytes), " of ", finding.path, is_shard ? " and other mapped files" : "",
                     " is page cache. It shows in RES and SHR, and it is not a leak.");
    diagnosis.findings.push_back(std::move(finding));
  }
}

}  // namespace

std::optional<Finding> FindOversubscription(const Books& books) {
  const auto host = std::ranges::find_if(books.hosts, [](const Host& h) { return h.crowding.has_value(); });
  if (host == books.hosts.end()) return std::nullopt;
  const Crowding& crowding = *host->crowding;
  Finding finding{.cause = Cause::kOversubscription,
                  .role = crowding.role,
                  .site = books.stacks[crowding.stack].site,
                  .stack = crowding.stack,
                  .stacks = {{crowding.stack, 1}}};
  finding.blocks = crowding.busy_threads;
  finding.evidence = absl::StrFormat(
      "%s busy threads share %s usable CPUs%s, and spend %.0f%% of their time waiting for one.",
      FormatCount(std::round(crowding.busy_threads)), FormatCount(crowding.cpus),
      crowding.busy_threads > 2 * crowding.cpus ? "" : " with other jobs", 100 * crowding.waiting_share);
  return finding;
}

void DiagnoseLevels(const Scope& scope, Diagnosis& diagnosis) {
  const auto first = std::ranges::find(diagnosis.findings, false, &Finding::is_growing) - diagnosis.findings.begin();
  FindSteadyCopies(scope, diagnosis);
  FindPeak(scope, diagnosis);
  std::stable_sort(diagnosis.findings.begin() + first, diagnosis.findings.end(),
                   [](const Finding& a, const Finding& b) {
                     return a.bound_bytes.value_or(a.bytes) > b.bound_bytes.value_or(b.bytes);
                   });
  FindFileCache(scope, diagnosis);
}

}  // namespace memcreep
