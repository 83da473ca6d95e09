#include "core/diagnose/analyze.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "core/books/ending.h"
#include "core/books/merge.h"
#include "core/books/notices.h"
#include "core/diagnose/forecast.h"
#include "core/diagnose/growth.h"
#include "core/diagnose/levels.h"
#include "core/diagnose/oversubscription.h"
#include "core/ledger/layout.h"

namespace memcreep {
namespace {

constexpr size_t kMostHostsInDetail = 8;

const Balance* Pointer(const std::optional<Balance>& balance) { return balance ? &*balance : nullptr; }

Diagnosis Diagnose(const Scope& scope, const Balance* opening, const Balance* startup_peak, bool was_watched) {
  Diagnosis diagnosis = DiagnoseGrowth(scope);
  if (!was_watched) return {.growth = diagnosis.growth};
  DiagnoseLevels(scope, opening, startup_peak, diagnosis);
  return diagnosis;
}

// Epochs are used if there are enough to judge, or if time slices would be too few as well.
void CutLikeLead(Story& story, const Story& lead, StackCatalog& catalog, Report& report) {
  const double slice_seconds = std::max(1.0, std::floor(lead.seconds() / 24));
  const size_t begun = lead.boundaries.list.size();
  const bool by_epoch = begun > kLeastFloors || (begun > 0 && CountSliceFloors(lead, slice_seconds) < kLeastFloors);
  const bool follows = by_epoch && story.boundaries.list.size() >= std::min(begun, kLeastFloors + 1);
  CutStory(story, follows ? std::nullopt : std::optional(slice_seconds), catalog, report);
  SplitLivesAtRestarts(story, report);
}

// Fills in what belongs to one host: its ranks, its forecast and its ending.
Ending TellHost(Story& story, const Question& question, StackCatalog& catalog, Report& report) {
  const auto diagnose = [&](const Scope& scope) {
    return Diagnose(scope, Pointer(story.opening), Pointer(story.startup_peak), WasWatched(story));
  };
  std::set<int> ranks;
  for (const uint64_t main : story.roles.mains) {
    if (const auto rank = report.groups[report.processes[story.roles.index.at(main)].group].rank) ranks.insert(*rank);
  }
  for (const int rank : ranks) {
    report.ranks.push_back({rank, story.host->host.name(), diagnose(Scope(report, story.epochs, story.source, rank))});
  }
  Ending ending = DescribeEnding(story, LimitOf(*story.host, question).limit_bytes, catalog, report);
  const Scope whole(report, story.epochs, story.source, std::nullopt);
  report.hosts.push_back({story.host->host.name(), std::move(story.timeline),
                          MakeForecast(story, whole, DiagnoseGrowth(whole), ending, question)});
  AddNotices(story, report);
  return ending;
}

int Gravity(const Ending& ending) {
  constexpr std::array kOrder = {EndingKind::kExited, EndingKind::kUnknown, EndingKind::kSignalled,
                                 EndingKind::kRunning, EndingKind::kOomKilled};
  return 4 * static_cast<int>(std::ranges::find(kOrder, ending.kind) - kOrder.begin()) + (ending.victim ? 2 : 0) +
         (ending.status != 0 ? 1 : 0);
}

// The --limit of the latest `run` that was given one.
std::optional<int64_t> LimitOfRun(const Recording& recording) {
  const journal::Launch* latest = nullptr;
  const auto end_of = [](const journal::Launch& launch) {
    return launch.ended_ns() != 0 ? launch.ended_ns() : INT64_MAX;
  };
  for (const auto& [key, host] : recording.hosts) {
    for (const auto& [pid, launch] : host.launches) {
      if (launch.limit_bytes() > 0 && (latest == nullptr || end_of(launch) > end_of(*latest))) latest = &launch;
    }
  }
  return latest != nullptr ? std::optional(latest->limit_bytes()) : std::nullopt;
}

void DescribeJob(const Story& lead, Report& report) {
  const HostRecording& host = *lead.host;
  report.seconds = lead.seconds();
  report.started_unix_ns = host.host.wall_ns();
  if (!lead.roles.mains.empty()) {
    const journal::Process& main = host.processes.at(lead.roles.mains[0]);
    report.command = main.command();
    report.directory = main.directory();
    report.sample_bytes = main.period();
  } else if (!host.launches.empty()) {
    report.command = host.launches.begin()->second.command();
  }
}

void TellJob(std::vector<Story>& stories, StackCatalog& catalog, Report& report) {
  Story& lead = stories[0];
  std::vector<const Story*> aligned;
  for (const Story& story : stories) {
    if (story.source == lead.source || (story.source != EpochSource::kTime && lead.source != EpochSource::kTime)) {
      if (!story.epochs.empty() || &story == &lead) aligned.push_back(&story);
    }
  }
  if (aligned.size() < stories.size()) {
    report.notices.emplace_back(
        "Some hosts have no epochs. They are left out of the job's table, and their ranks are judged on time slices.");
  }
  report.epoch_source = lead.source;
  report.epochs = aligned.size() == 1 ? std::move(lead.epochs) : MergeEpochs(aligned);
  for (const Story* story : std::span(aligned).subspan(1)) {
    for (const auto member : {&Story::opening, &Story::startup_peak, &Story::last}) {
      if (lead.*member && story->*member) AddBalance(*(lead.*member), *(story->*member));
    }
  }
  report.opening = lead.opening;
  report.last = lead.last;
  const Balance* peak = Pointer(lead.startup_peak);
  for (const Epoch& epoch : report.epochs) {
    if (peak != nullptr && epoch.peak.total() <= peak->total()) continue;
    peak = &epoch.peak;
    report.peak_epoch = lead.source == EpochSource::kTime ? lead.EpochAt(peak->seconds) : epoch.number;
  }
  // A job that ended before the first reading has no peak, rather than a peak of nothing.
  if (peak != nullptr && peak->total() > 0) report.peak = *peak;

  const Scope scope(report, report.epochs, report.epoch_source, std::nullopt);
  report.diagnosis = Diagnose(scope, Pointer(report.opening), Pointer(lead.startup_peak), WasWatched(lead));
  if (!WasWatched(lead)) {
    report.why_inconclusive = "the shim did not load";
  } else if (report.diagnosis.is_blind) {
    report.why_inconclusive = "part of the job's memory could not be read from /proc";
  } else if (report.diagnosis.lacks_walks) {
    report.why_inconclusive = "workers were still copying pages, and too few floors had a page walk. Run it for longer";
  } else if (report.diagnosis.verdict == Verdict::kInconclusive) {
    report.why_inconclusive =
        absl::StrCat("a verdict needs ", kLeastFloors + 1, " epochs, or about ", kLeastFloors + 2, " seconds");
  }
  if (report.diagnosis.is_settling) {
    report.notices.emplace_back(
        "The allocator's free memory crept up a little, as it does while a heap settles. A longer run would tell "
        "whether it goes on.");
  }
  CompareRanks(report);
  for (const Story& story : stories) {
    if (auto finding = FindOversubscription(story, catalog, report)) {
      report.diagnosis.findings.push_back(std::move(*finding));
      break;
    }
  }
}

}  // namespace

Report Analyze(const Recording& recording, Question question) {
  if (!question.limit_bytes) question.limit_bytes = LimitOfRun(recording);
  Report report{.recording = recording.path, .is_damaged = recording.damaged, .notices = recording.notices};
  StackCatalog catalog(recording, report);
  std::vector<Story> stories;
  for (const auto& [key, host] : recording.hosts) {
    if (!host.processes.empty() || !host.launches.empty()) stories.push_back(BeginStory(host, catalog, report));
  }
  if (stories.empty()) {
    report.why_inconclusive = "no process was recorded";
    return report;
  }
  std::ranges::stable_sort(stories, std::greater(), [](const Story& story) {
    return std::tuple(story.boundaries.is_relayed ? 0 : story.boundaries.list.size(), WasWatched(story),
                      !story.tallies.empty());
  });
  DescribeJob(stories[0], report);
  for (Story& story : stories) {
    CutLikeLead(story, stories[0], catalog, report);
    Ending ending = TellHost(story, question, catalog, report);
    if (stories.size() > kMostHostsInDetail) PoolShares(story, report);
    if (&story == stories.data() || Gravity(ending) > Gravity(report.ending)) report.ending = std::move(ending);
  }
  report.forecast =
      std::ranges::min(report.hosts, {}, [](const Host& host) {
        return std::pair(host.forecast.seconds_to_limit.value_or(INFINITY), -host.forecast.needed_bytes.value_or(0));
      }).forecast;
  TellJob(stories, catalog, report);
  AddChangedFiles(report);

  // In a fixed order, so that the same recording always gives the same report.
  for (const auto& [id, made] : std::map<uint64_t, Allocated>(recording.churn.begin(), recording.churn.end())) {
    const StackIndex index = catalog.Stack(id);
    report.stacks[index].allocated_bytes = static_cast<int64_t>(made.bytes & INT64_MAX);
    report.stacks[index].allocated_blocks = static_cast<double>(made.blocks) / ledger::kOneBlock;
  }
  return report;
}

}  // namespace memcreep
