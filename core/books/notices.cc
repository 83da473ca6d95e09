#include "core/books/notices.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ledger/layout.h"
#include "core/ledger/text.h"
#include "core/model/units.h"

namespace memcreep {
namespace {

constexpr std::array<std::pair<ledger::Trouble, const char*>, 10> kTroubles = {{
    {ledger::kDiskFull, "The disk was full, so some samples and stacks are missing."},
    {ledger::kRecordingLost, "The journal could not be written, so later readings are missing."},
    {ledger::kTableFull, "One of memcreep's tables was full, so some samples are missing or have shortened stacks."},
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
     "without its workers and without a detailed reading."},
    {ledger::kSandboxed,
     "A process installed a seccomp filter that forbids the shim's system calls, so its samples end there."},
    {ledger::kMarksThinned, "Epochs came so fast that only some were recorded."},
}};

const char* Explain(journal::Process::Obstacle obstacle) {
  switch (obstacle) {
    case journal::Process::NO_DESCRIPTORS:
      return "the collector ran out of descriptors. Raise ulimit -n";
    case journal::Process::REFUSED:
      return "/proc refuses it, as it does for a process that is not dumpable or is another user's, above all under "
             "hidepid";
    case journal::Process::NO_PROC:
      return "there is no /proc, or it is that of another pid namespace. Mount one";
    case journal::Process::OTHER_NAMESPACE:
      return "its pid namespace is not in the collector's /proc. Start `memcreep run` inside that container";
    case journal::Process::UNDIVIDED_PSS:
      return "this kernel gives Pss equal to Rss in /proc, as gVisor does";
    default:
      return "reading /proc failed";
  }
}

void AddObstacles(const journal::Process& process, Notices& notices) {
  if (process.figures_obstacle() != journal::Process::NONE) {
    notices.is_partial = true;
    notices.AddOnce(
        absl::StrCat("The kernel's figures for a process could not be read, so only its sampled blocks count: ",
                     Explain(process.figures_obstacle()), "."));
  }
  const auto obstacle = process.pages_unreadable() ? journal::Process::REFUSED : process.pages_obstacle();
  if (obstacle == journal::Process::NONE) return;
  if (process.forked()) {
    notices.AddOnce(
        absl::StrCat("What forked workers copy from their parent could not be read: ", Explain(obstacle), "."));
  } else if (obstacle != journal::Process::UNDIVIDED_PSS) {
    notices.AddOnce(absl::StrCat(
        "A process's pages could not be read, so its memory is only roughly accounted for: ", Explain(obstacle), "."));
  }
}

void AddGaps(const Story& story, Notices& notices) {
  const std::vector<journal::Gap>& gaps = story.host->gaps;
  if (gaps.empty()) return;
  const bool lost = std::ranges::any_of(gaps, &journal::Gap::lost_readings);
  notices.is_partial = notices.is_partial || lost;
  notices.AddOnce(absl::StrCat(
      "The journal could not be written ", gaps.size() > 1 ? "at times " : "", "between ",
      FormatDuration(Seconds(gaps.front().begin_ns(), story.origin_ns)), " and ",
      FormatDuration(Seconds(gaps.back().end_ns(), story.origin_ns)), ", as on a full disk. ",
      lost ? "Readings from that gap are missing." : "The readings from that gap were written afterwards."));
}

void AddThrottling(const HostRecording& host, Notices& notices) {
  std::map<uint64_t, uint64_t> first_count_by_limit;
  for (const journal::Limits& limits : host.limits) {
    if (limits.high_events() <=
        first_count_by_limit.try_emplace(limits.high_bytes(), limits.high_events()).first->second)
      continue;
    notices.AddOnce(absl::StrCat(
        "The job's cgroup went over its memory.high of ", FormatBytes(static_cast<double>(limits.high_bytes())),
        ". There the kernel throttles a job and takes back its pages, instead of killing it."));
  }
}

// From outside, a file that is written and closed between two readings is nobody's.
void AddUnclaimedFiles(const Story& story, Notices& notices) {
  const auto& limits = story.host->limits;
  if (limits.empty() || story.timeline.empty() || limits.front().shm_bytes() != limits.back().shm_bytes()) return;
  const auto claimed = [](const Moment& moment) {
    return static_cast<double>(moment.accounts[Account::kSharedMemory]);
  };
  const double filled =
      static_cast<double>(limits.front().shm_free_bytes()) - static_cast<double>(limits.back().shm_free_bytes());
  if (filled < std::max(32.0 * kMiB, 2 * (claimed(story.timeline.back()) - claimed(story.timeline.front())))) return;
  notices.AddOnce(absl::StrCat("/dev/shm filled by ", FormatBytes(filled),
                               " meanwhile, in files that the job was not seen to use. They may be its own all the "
                               "same, and the verdict leaves them out."));
}

}  // namespace

std::optional<std::string> NoticeOfChangedFiles(const Catalog& catalog) {
  constexpr size_t kMostNamed = 3;
  std::set<std::string> files;
  for (const Frame& frame : catalog.frames) {
    if (frame.has_changed && files.size() < kMostNamed) files.emplace(ledger::BaseName(frame.file));
  }
  if (files.empty()) return std::nullopt;
  return absl::StrCat(absl::StrJoin(files, ", "),
                      " changed after the job's code was loaded. Line numbers are those that ran, "
                      "and a line that may no longer be the same is not quoted.");
}

void Notices::AddOnce(std::string text) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
}

Notices NoticesOf(const Story& story, const Course& course) {
  Notices notices;
  const HostRecording& host = *story.host;
  uint32_t troubles = 0;
  uint64_t dropped = 0;
  for (const auto& [id, process] : host.processes) {
    troubles |= process.troubles();
    dropped += process.dropped();
    const Process& entry = story.roles.ProcessOf(id);
    AddObstacles(process, notices);
    if (process.ledger() == 0 && !process.forked() && entry.highest_rss > 64 * kMiB && course.was_watched &&
        host.attachment() == nullptr) {
      notices.is_partial = true;
      notices.AddOnce(absl::StrCat("The shim did not load into `", process.command().substr(0, 80),
                                   "`, so its memory has no stacks."));
    }
  }
  if (host.finished_ns == 0 && !host.running) {
    notices.is_partial = true;
    notices.AddOnce(
        "The collector did not see the job end. The report rests on its last readings and on what the job left "
        "behind.");
  }
  AddGaps(story, notices);
  AddThrottling(host, notices);
  if (!host.gaps.empty() && (host.finished_ns != 0 || host.running)) troubles &= ~ledger::kRecordingLost;
  constexpr uint32_t kLosses =
      ledger::kDiskFull | ledger::kRecordingLost | ledger::kMallocNotHooked | ledger::kNoCollector | ledger::kSandboxed;
  notices.is_partial = notices.is_partial || (troubles & kLosses) != 0;
  for (const auto& [trouble, notice] : kTroubles) {
    if ((troubles & trouble) != 0) notices.AddOnce(notice);
  }
  if (dropped != 0) notices.AddOnce(absl::StrCat(dropped, " samples were dropped."));

  if (!course.was_watched) {
    const bool is_static =
        std::ranges::any_of(host.launches, [](const auto& entry) { return entry.second.is_static(); });
    notices.AddOnce(
        is_static ? "The program is statically linked, so the shim could not be preloaded. Link it dynamically."
                  : "The shim did not load into the job, or switched itself off. The program may be statically linked "
                    "or set-user-ID, may clear LD_PRELOAD, or may run under a tight ulimit -v or -f.");
  }
  if (host.attachment() != nullptr) {
    notices.AddOnce(
        "memcreep attached from outside, so it knows no allocating line and no epochs. For those, start the job with "
        "`memcreep run --` before its command.");
    AddUnclaimedFiles(story, notices);
  } else if (story.boundaries.log_was_buffered && story.boundaries.list.empty()) {
    notices.AddOnce(
        "The log was written several epochs at a time, through a buffer that memcreep cannot see into. Flush it after "
        "each line, or mark the epochs.");
  } else if (course.epoch_source == EpochSource::kTime && !story.boundaries.list.empty()) {
    notices.AddOnce(absl::StrCat("Too few ", Plural(story.boundaries.unit), " to judge (", story.boundaries.list.size(),
                                 " began), so the job is judged on time slices."));
  } else if (course.epoch_source == EpochSource::kTime) {
    notices.AddOnce("No epochs or steps were found in the job's output, so it is judged on time slices.");
  }
  if (!course.epochs.empty() && course.epochs.back().life > 0) {
    notices.AddOnce("A rank was restarted. All its epochs are listed, and the verdict follows it from life to life.");
  }
  const auto estimated =
      std::ranges::count_if(course.epochs, [](const Epoch& e) { return e.floor && !e.floor->is_measured; });
  if (estimated > 0 && course.epoch_unit == "epoch" && (troubles & ledger::kNoCollector) == 0) {
    notices.AddOnce(
        "Some floors had no detailed reading, to keep the overhead down. Their accounts are carried forward from the "
        "last "
        "one.");
  }
  return notices;
}

}  // namespace memcreep
