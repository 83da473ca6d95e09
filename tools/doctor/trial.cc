#include "tools/doctor/trial.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_split.h"
#include "core/ledger/text.h"
#include "core/symbolize/bundled_allocator.h"

namespace memcreep {
namespace {

using enum Remark::Sight;

Remark ExaminePythonTrial(const Recording& trial, uint32_t troubles, const std::string& python) {
  if (std::ranges::none_of(trial.frames, [](const auto& entry) { return entry.second.is_python(); })) {
    return {kPartly, "python",
            python + " showed no Python frames, so stacks are native only. Use CPython 3.7 to 3.15, 3.13t or 3.14t."};
  }
  if ((troubles & ledger::kPythonAllocatorReplaced) != 0) {
    return {
        kPartly, "python",
        "PYTHONMALLOC or -X dev replaces Python's allocators, so small objects count as heap or as allocator slack."};
  }
  return {kSeen, "python", "The lines and small objects of " + python + " are seen."};
}

Remark ExamineHearing(const Recording& trial) {
  if (std::ranges::any_of(trial.hosts, [](const auto& entry) { return !entry.second.marks.empty(); }))
    return {kSeen, "epochs", "What this Python prints or logs is read as it is written."};
  return {kPartly, "epochs",
          "This Python's log is read only when it is flushed. Use --unbuffered, or mark the epochs."};
}

}  // namespace

Remarks ExamineLibraries(const std::string& listing) {
  Remarks remarks;
  for (const std::string& path : std::vector<std::string>(absl::StrSplit(listing, '\n', absl::SkipEmpty()))) {
    const std::optional<BundledAllocator> allocator =
        FindBundledAllocator(ElfFile(OpenAt(AT_FDCWD, path.c_str())), path);
    if (!allocator) continue;
    const std::string name(ledger::BaseName(path));
    remarks.push_back(
        allocator->slots.empty()
            ? Remark{kPartly, "bundled",
                     name + " has its own allocator, which cannot be sampled. Its growth is seen, but not the line."}
            : Remark{kSeen, "bundled", name + " has its own allocator, whose blocks are sampled too."});
  }
  return remarks;
}

Remarks ExamineTrial(const Recording& trial, const std::string& python) {
  bool sampled = false;
  bool collected = false;
  uint32_t troubles = 0;
  std::string allocator;
  for (const auto& [key, host] : trial.hosts) {
    collected |= host.finished_ns != 0 || host.running;
    for (const auto& [id, process] : host.processes) {
      sampled |= process.ledger() != 0;
      troubles |= process.troubles();
      if (!process.allocator().empty()) allocator = process.allocator();
    }
  }
  if (!sampled) return {{kUnseen, "trial", "The library did not load into a trial job, or switched itself off."}};
  if ((troubles & ledger::kMallocNotHooked) != 0)
    return {{kUnseen, "trial", "Another malloc came before the library's, so a trial job's blocks were not sampled."}};
  Remarks remarks = {collected
                         ? Remark{kSeen, "trial", "A trial job was sampled and collected."}
                         : Remark{kPartly, "trial",
                                  "A trial job was sampled, but no collector ran, so workers and pages are missed."}};
  if (!allocator.empty()) remarks.push_back({kFact, "allocator", "The job stays on " + allocator + "."});
  if (!python.empty())
    remarks.insert(remarks.end(), {ExaminePythonTrial(trial, troubles, python), ExamineHearing(trial)});
  return remarks;
}

}  // namespace memcreep
