#include "core/analyze/notices.h"

#include "absl/strings/str_cat.h"
#include "core/analyze/units.h"
#include "core/ledger/layout.h"

namespace memcreep {
namespace {

constexpr std::array<std::pair<ledger::Trouble, const char*>, 10> kTroubles = {{
    {ledger::kDiskFull, "The disk was full, so some samples and stacks are missing."},
    {ledger::kRecordingLost, "The journal could not be written, so later readings are missing."},
    {ledger::kTableFull, "A table in the ledger was full, so some samples are missing or have shortened stacks."},
    {ledger::kPeriodRaised,
     "So many samples were live that later ones were taken more sparsely. Use a larger --sample-bytes."},
    {ledger::kUnknownPython,
     "This Python's version or build is not known to memcreep, so stacks have native frames only."},
    {ledger::kPythonAllocatorReplaced,
     "PYTHONMALLOC or -X dev replaced Python's allocators, so small objects count as heap or as allocator slack."},
    {ledger::kMallocNotHooked,
     "A process has its own malloc, or an allocator comes before libmemcreep.so in LD_PRELOAD, so its blocks were not "
     "sampled. Put libmemcreep.so first."},
    {ledger::kNoCollector,
     "The collector was missing or stopped for part of the run. Floors from that time are the process's own figures, "
     "without its workers and without a page walk."},
    {ledger::kSandboxed,
     "A process installed a seccomp filter that forbids the shim's system calls, so its samples end there."},
    {ledger::kMarksThinned, "Epochs came so fast that only some were recorded."},
}};

void AddOnce(std::string notice, Report& report) {
  if (std::ranges::count(report.notices, notice) == 0) report.notices.push_back(std::move(notice));
}

}  // namespace

bool WasWatched(const Story& story) {
  return std::ranges::any_of(story.roles.mains,
                             [&](uint64_t id) { return story.host->processes.at(id).ledger() != 0; });
}

void AddNotices(const Story& story, Report& report) {
  const HostRecording& host = *story.host;
  uint32_t troubles = 0;
  uint64_t dropped = 0;
  for (const auto& [id, process] : host.processes) {
    troubles |= process.troubles();
    dropped += process.dropped();
    const Process& entry = report.processes[story.roles.index.at(id)];
    if (process.pages_unreadable())
      AddOnce("A process's pages may not be read, so its memory is only roughly accounted for.", report);
    if (process.ledger() == 0 && !process.forked() && entry.highest_rss > 64 * kMiB && WasWatched(story)) {
      report.is_partial = true;
      AddOnce(absl::StrCat("The shim did not load into `", process.command().substr(0, 80),
                           "`, so its memory has no stacks."),
              report);
    }
  }
  if (host.finished_ns == 0 && !host.running) {
    report.is_partial = true;
    AddOnce("The collector did not see the job end. The report rests on its last ticks and on any ledgers left behind.",
            report);
  }
  constexpr uint32_t kLosses =
      ledger::kDiskFull | ledger::kRecordingLost | ledger::kMallocNotHooked | ledger::kNoCollector | ledger::kSandboxed;
  report.is_partial = report.is_partial || (troubles & kLosses) != 0;
  for (const auto& [trouble, notice] : kTroubles) {
    if ((troubles & trouble) != 0) AddOnce(notice, report);
  }
  if (dropped != 0) AddOnce(absl::StrCat(dropped, " samples were dropped."), report);

  if (!WasWatched(story)) {
    const bool is_static =
        std::ranges::any_of(host.launches, [](const auto& entry) { return entry.second.is_static(); });
    AddOnce(is_static
                ? "The program is statically linked, so the shim could not be preloaded. Link it dynamically."
                : "The shim did not load into the job, or switched itself off. The program may be statically linked "
                  "or set-user-ID, may clear LD_PRELOAD, or may run under a tight ulimit -v or -f.",
            report);
  }
  if (story.boundaries.log_was_buffered && story.boundaries.list.empty()) {
    AddOnce(
        "The log was written several epochs at a time, so it cannot show when they began. Use --unbuffered, python -u, "
        "or flush=True.",
        report);
  } else if (story.source == EpochSource::kTime && !story.boundaries.list.empty()) {
    AddOnce(absl::StrCat("Too few epochs to judge (", story.boundaries.list.size(),
                         " began), so the job is judged on time slices."),
            report);
  } else if (story.source == EpochSource::kTime) {
    AddOnce(
        "No epochs were found, so the job is judged on time slices. If its log says another word, such as step, give "
        "--epoch-word; or mark epochs in the code.",
        report);
  }
  if (!story.epochs.empty() && story.epochs.back().life > 0) {
    AddOnce("A rank was restarted. All its epochs are listed, and the verdict rests on its longest life.", report);
  }
  const auto estimated =
      std::ranges::count_if(story.epochs, [](const Epoch& e) { return e.floor && !e.floor->is_measured; });
  if (estimated > 0 && story.source != EpochSource::kTime && (troubles & ledger::kNoCollector) == 0) {
    AddOnce(
        "Some floors had no page walk, to keep the overhead down. Their accounts are carried forward from the last "
        "one.",
        report);
  }
}

}  // namespace memcreep
