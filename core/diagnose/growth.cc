#include "core/diagnose/growth.h"

#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/diagnose/advice.h"
#include "core/model/units.h"

namespace memcreep {
namespace {

using enum Account;

constexpr double kLeastTotalRate = kMiB;
constexpr double kLeastSiteRate = 512 * kKiB;
constexpr size_t kMostLeaks = 20;
// What an allocator adds to each block, in headers and rounding.
constexpr double kBlockOverhead = 16;

struct SiteTrend {
  SiteKey key;
  Trend trend;
  bool is_sure = false;  // Even allowing for how many sites were tested.
};

struct Rated {
  double rate;
  Finding finding;
};

std::function<bool(Account)> Only(Account wanted) {
  return [wanted](Account account) { return account == wanted; };
}

Cause CauseOf(Account account) { return FactsOf(account).cause; }

class GrowthDoctor {
 public:
  explicit GrowthDoctor(const Scope& scope)
      : scope_(scope),
        least_total_rate_(kLeastTotalRate * scope.threshold_scale()),
        least_site_rate_(kLeastSiteRate * scope.threshold_scale()),
        first_(*scope.judged().front()->floor),
        last_(*scope.judged().back()->floor),
        total_(JudgeTrend(Totals(), least_total_rate_)),
        is_settling_(total_.shape == Trend::kGrowing && IsOnlySettling()) {}

  Diagnosis Diagnose() {
    Diagnosis diagnosis{.growth = scope_.GrowthOf(total_.rate, total_.error), .is_settling = is_settling_};
    if (total_.shape == Trend::kUnknown) return diagnosis;
    const std::vector<SiteTrend> sites = JudgeSites();
    FindLeaks(sites);
    if (TotalGrows()) {
      FindCopying();
      FindFragmentation();
      ExplainTheRest();
    }
    diagnosis.lacks_walks = growing_.empty() && scope_.UnseenCopyRate() >= least_total_rate_;
    diagnosis.is_blind = growing_.empty() && scope_.HasBlindSpots();
    if (diagnosis.lacks_walks || diagnosis.is_blind) return diagnosis;
    std::ranges::stable_sort(growing_, std::greater(), &Rated::rate);
    for (Rated& rated : growing_) diagnosis.findings.push_back(std::move(rated.finding));
    diagnosis.verdict = growing_.empty() ? Verdict::kHealthy : Verdict::kGrowing;
    FindStepsAndPlateaus(sites, diagnosis.findings);
    return diagnosis;
  }

 private:
  std::vector<Point> Totals(bool with_slack = true) const {
    return scope_.Series([&](const Balance& b) {
      const Accounts accounts = scope_.AccountsOf(b);
      return accounts.total() - accounts[kMemcreep] - (with_slack ? 0 : accounts[kAllocatorSlack]);
    });
  }

  // A sound heap's high-water mark rises now and then and seldom falls, which in a short run can pass for a slope.
  // So growth that is nearly all slack must be firm, or large.
  bool IsOnlySettling() const {
    if (JudgeTrend(Totals(false), least_total_rate_).rate >= total_.rate / 4) return false;
    const std::vector<Point> totals = Totals();
    if (totals.back().y - totals.front().y >= totals.back().y / 4) return false;
    const Trend firm = JudgeTrend(totals, least_total_rate_, 10);
    return firm.shape != Trend::kGrowing || firm.rate - firm.error < least_total_rate_;
  }

  bool TotalGrows() const { return total_.shape == Trend::kGrowing && !is_settling_; }
  double Explained() const {
    return std::accumulate(growing_.begin(), growing_.end(), 0.0,
                           [](double sum, const Rated& r) { return sum + r.rate; });
  }
  Trend TrendOf(Account account, std::optional<Role> role) const {
    return JudgeTrend(scope_.Series([&](const Balance& b) { return scope_.AccountsOf(b, role)[account]; }),
                      least_total_rate_);
  }
  const char* Unit() const { return scope_.is_timed() ? "each second" : "each epoch"; }

  // A slow trickle of small blocks yields a handful of samples, and a lucky handful can cross the threshold. This is
  // two standard errors of the estimate for a site that grows at just the threshold.
  double SamplingMargin(const SiteKey& key, double span) const {
    const SiteGain change = ChangeOfSite(scope_, key, last_, &first_, IsHeldBySites);
    const auto period = static_cast<double>(scope_.books().sample_bytes);
    if (!change.block_bytes || period == 0 || (change.account != kHeap && change.account != kPythonObjects)) return 0;
    const double variance_per_byte = *change.block_bytes / std::expm1(*change.block_bytes / period);
    return 2 * std::sqrt(least_site_rate_ * variance_per_byte / span);
  }

  std::vector<SiteTrend> JudgeSites() const {
    auto series = scope_.SeriesBySite(IsHeldBySites);
    std::erase_if(series, [&](const auto& entry) {
      const auto [low, high] = std::ranges::minmax(entry.second, {}, &Point::y);
      return high.y - low.y < (kLeastDifferences - 1) * least_site_rate_;
    });
    const bool kernel_agrees = JudgeTrend(Totals(), least_site_rate_).shape == Trend::kGrowing;
    std::vector<SiteTrend> sites;
    for (const auto& [key, points] : series) {
      const Trend trend = JudgeTrend(points, least_site_rate_);
      const bool is_sure =
          JudgeTrend(points, least_site_rate_, static_cast<int>(series.size())).shape == Trend::kGrowing &&
          (kernel_agrees || trend.rate >= least_site_rate_ + SamplingMargin(key, points.back().x - points.front().x));
      sites.push_back({key, trend, is_sure});
    }
    std::ranges::stable_sort(sites, std::greater(), [](const SiteTrend& site) { return site.trend.rate; });
    return sites;
  }

  void FindLeaks(const std::vector<SiteTrend>& sites) {
    // A site may grow only because another shrinks, as when a buffer's old entries are replaced from a new line.
    double gained = 0;
    double lost = 0;
    for (const SiteTrend& site : sites) {
      if (site.is_sure) gained += site.trend.rate;
      if (site.trend.rate < -site.trend.error / 2) lost -= site.trend.rate;
    }
    if (!TotalGrows() && gained - lost < std::max(least_site_rate_, gained / 4)) return;
    for (const SiteTrend& site : sites) {
      const bool bears_out_total =
          TotalGrows() && site.trend.shape == Trend::kGrowing && site.trend.rate >= total_.rate / 10;
      if ((site.is_sure || bears_out_total) && growing_.size() < kMostLeaks)
        AddLeak(site.key, site.trend, IsHeldBySites);
    }
  }

  void AddLeak(const SiteKey& key, const Trend& trend, const std::function<bool(Account)>& counts) {
    const SiteGain change = ChangeOfSite(scope_, key, last_, &first_, counts);
    Finding finding =
        FindingAt(change.is_in_arena ? Cause::kHeapLeak : CauseOf(change.account), key, change, last_, scope_);
    if (change.is_in_arena) {
      finding.evidence = "More and more of a library's arenas are in use.";
    } else if (change.block_bytes) {
      finding.block_bytes = change.block_bytes;
      finding.blocks = trend.rate / *finding.block_bytes / (scope_.is_timed() ? scope_.seconds_per_unit() : 1);
      const std::string count = FormatCount(*finding.blocks);
      finding.evidence =
          absl::StrCat(count, " more ", std::string(FactsOf(finding.cause).piece), count == "1" ? "" : "s",
                       " of about ", FormatBytes(*finding.block_bytes), " ", Unit(), ".");
    } else {
      finding.evidence =
          "The number of blocks stays the same: they get larger, or are being filled for the first time.";
    }
    Add(std::move(finding), trend);
  }

  void Add(Finding finding, const Trend& trend) {
    finding.is_growing = true;
    finding.growth = scope_.GrowthOf(trend.rate, trend.error);
    growing_.push_back({trend.rate, std::move(finding)});
  }

  // Noise in one account is the mirror of noise in another, so a remainder must carry a good part of the total.
  bool Matters(const Trend& trend, double rate) const {
    return rate >= least_total_rate_ / 2 && rate >= total_.rate * (trend.shape == Trend::kGrowing ? 0.25 : 0.6);
  }

  void FindCopying() {
    const Trend trend = TrendOf(kCopied, std::nullopt);
    if (!Matters(trend, trend.rate)) return;
    const std::map<SiteKey, int64_t> rises = scope_.RiseBySite(last_, &first_, Only(kCopied));
    double highest = 0;
    for (const auto& [key, rise] : rises) highest = std::max(highest, static_cast<double>(rise));
    std::map<SiteKey, double> blamed;
    for (const auto& [key, rise] : rises) {
      if (rise > 0 && static_cast<double>(rise) >= highest / 4) blamed[key] = static_cast<double>(rise);
    }
    if (blamed.empty()) blamed[{}] = 1;
    const double sum =
        std::accumulate(blamed.begin(), blamed.end(), 0.0, [](double s, const auto& e) { return s + e.second; });
    for (const auto& [key, rise] : blamed) {
      Finding finding =
          FindingAt(Cause::kCopyOnWrite, key, ChangeOfSite(scope_, key, last_, &first_, Only(kCopied)), last_, scope_);
      finding.bytes = static_cast<int64_t>(static_cast<double>(scope_.AccountsOf(last_)[kCopied]) * rise / sum);
      finding.evidence = absl::StrCat(
          "Forked workers have copied ", FormatBytes(static_cast<double>(finding.bytes)),
          key.site ? " of what this line built in their parent" : " of their parent's pages", ". No RSS shows it.");
      const int workers_before = scope_.CountProcesses(first_, Role::kWorkers);
      if (finding.processes >= workers_before + static_cast<int>(kLeastDifferences)) {
        finding.advice = absl::StrCat("The workers themselves pile up, from ", workers_before, " to ",
                                      finding.processes, ". Shut each loader or pool down before making the next.");
      }
      Add(std::move(finding), {.rate = trend.rate * rise / sum, .error = trend.error * rise / sum});
    }
  }

  void FindFragmentation() {
    double leaked = 0;
    double overhead = 0;
    for (const auto& [rate, finding] : growing_) {
      if (finding.cause > Cause::kPythonObjects) continue;
      leaked += rate;
      overhead += rate * kBlockOverhead / std::max(finding.block_bytes.value_or(kMiB), kBlockOverhead);
    }
    for (const Role role : {Role::kMain, Role::kWorkers}) {
      const Trend trend = TrendOf(kAllocatorSlack, role);
      if (!Matters(trend, trend.rate - overhead)) continue;
      const auto pins = [](Account account) { return account == kHeap || account == kPythonObjects; };
      const SiteKey key = FastestSite(role, pins);
      Finding finding =
          FindingAt(Cause::kFragmentation, key, ChangeOfSite(scope_, key, last_, &first_, pins), last_, scope_);
      finding.bytes = scope_.AccountsOf(last_, role)[kAllocatorSlack];
      finding.evidence = absl::StrCat("The allocator holds ", FormatBytes(static_cast<double>(finding.bytes)),
                                      " that is free but cannot be given back",
                                      key.site ? ", probably pinned by this line's blocks." : ".");
      // Where a real leak does the pinning, curing it cures both, so it is listed first.
      const bool follows_leak = leaked >= trend.rate / 4;
      if (follows_leak) {
        absl::StrAppend(&finding.evidence, " Kept blocks among large temporaries make the leak above cost ",
                        FormatCount((leaked + trend.rate) / leaked), " times its own size.");
      }
      const double first_leak = follows_leak ? std::ranges::max(growing_, {}, &Rated::rate).rate : trend.rate;
      Add(std::move(finding), trend);
      growing_.back().rate = std::min(trend.rate, first_leak);
      slack_rate_ += trend.rate - growing_.back().rate;
    }
  }

  SiteKey FastestSite(Role role, const std::function<bool(Account)>& counts) const {
    SiteKey fastest{role};
    int64_t highest = 0;
    for (const auto& [key, rise] : scope_.RiseBySite(last_, &first_, counts)) {
      if (key.role != role || rise <= highest) continue;
      highest = rise;
      fastest = key;
    }
    return fastest;
  }

  // The total grows, but no single site or remainder was sure enough to account for it.
  void ExplainTheRest() {
    if (Explained() + slack_rate_ >= total_.rate / 3) return;
    std::tuple<double, Account, Role> fastest{-1, kUnexplained, Role::kMain};
    for (const Role role : {Role::kMain, Role::kWorkers}) {
      for (const AccountFacts& facts : kAccounts) {
        const Account account = facts.id;
        if (account != kMemcreep && IsInTotal(account))
          fastest = std::max(fastest, {TrendOf(account, role).rate, account, role});
      }
    }
    const auto [rate, account, role] = fastest;
    const SiteKey key = FastestSite(role, Only(account));
    const auto is_listed = [&](const Rated& r) { return r.finding.site == key.site && r.finding.role == key.role; };
    if (key.site && std::ranges::any_of(growing_, is_listed)) return;
    Finding finding =
        FindingAt(CauseOf(account), key, ChangeOfSite(scope_, key, last_, &first_, Only(account)), last_, scope_);
    finding.bytes = scope_.AccountsOf(last_, role)[account];
    finding.evidence =
        absl::StrCat("The account ", std::string(Name(account)), " grows",
                     key.site ? ", spread over several lines or unevenly. This one gained the most." : ".");
    if (account == kUnexplained) {
      finding.advice =
          "No hook saw this memory. Look for a library that has its own allocator or makes system calls "
          "directly, and read the notices.";
    }
    Add(std::move(finding), TrendOf(account, role));
  }

  void FindStepsAndPlateaus(std::vector<SiteTrend> sites, std::vector<Finding>& findings) const {
    const double least_rise = std::max(8.0 * kMiB, 0.03 * static_cast<double>(scope_.AccountsOf(last_).total()));
    std::erase_if(sites, [&](const SiteTrend& site) { return site.trend.rise < least_rise; });
    std::ranges::stable_sort(sites, std::greater(), [](const SiteTrend& site) { return site.trend.rise; });
    sites.resize(std::min<size_t>(sites.size(), 3));
    if (sites.empty() && total_.rise >= least_rise) {
      const Role role =
          scope_.AccountsOf(last_, Role::kWorkers).total() - scope_.AccountsOf(first_, Role::kWorkers).total() >
                  static_cast<int64_t>(total_.rise / 2)
              ? Role::kWorkers
              : Role::kMain;
      SiteKey key = FastestSite(role, IsHeldBySites);
      if (static_cast<double>(ChangeOfSite(scope_, key, last_, &first_, IsHeldBySites).gained) < total_.rise / 5)
        key = {role};
      sites.push_back({key, total_});
    }
    for (const auto& [key, trend, is_sure] : sites) {
      const bool is_plateau = trend.shape == Trend::kPlateau;
      Finding finding = FindingAt(is_plateau ? Cause::kPlateau : Cause::kStep, key,
                                  ChangeOfSite(scope_, key, last_, &first_, IsHeldBySites), last_, scope_);
      finding.bytes = static_cast<int64_t>(trend.rise);
      finding.epoch = scope_.EpochAt(trend.at);
      const std::string when = scope_.is_timed() ? "at " + FormatDuration(trend.at * scope_.seconds_per_unit())
                                                 : absl::StrCat("in epoch ", *finding.epoch);
      finding.evidence = is_plateau
                             ? absl::StrCat("Memory grew by ", FormatBytes(trend.rise), ", and stopped ", when, ".")
                             : absl::StrCat("Memory jumped once, by ", FormatBytes(trend.rise), " ", when, ".");
      findings.push_back(std::move(finding));
    }
  }

  const Scope& scope_;
  double least_total_rate_, least_site_rate_;
  const Balance& first_;
  const Balance& last_;
  Trend total_;
  bool is_settling_;
  std::vector<Rated> growing_;
  double slack_rate_ = 0;  // Of fragmentation, beyond the rate that it is ranked by.
};

}  // namespace

Finding FindingAt(Cause cause, const SiteKey& key, const SiteGain& change, const Balance& balance, const Scope& scope) {
  Finding finding{.cause = cause,
                  .role = cause == Cause::kCopyOnWrite ? Role::kWorkers : key.role,
                  .bytes = change.held,
                  .site = key.site};
  finding.path = scope.books().paths[key.path];
  finding.is_in_arena = change.is_in_arena;
  finding.processes = scope.CountProcesses(balance, finding.role);
  if (!change.stacks.empty()) finding.stack = change.stacks[0];
  finding.advice = Advise(finding, change.stacks, scope.books());
  return finding;
}

Diagnosis DiagnoseGrowth(const Scope& scope) {
  return scope.judged().size() < 2 ? Diagnosis{} : GrowthDoctor(scope).Diagnose();
}

}  // namespace memcreep
