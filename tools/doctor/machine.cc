#include "tools/doctor/machine.h"

#include <gnu/libc-version.h>
#include <sys/resource.h>

#include "absl/strings/str_cat.h"
#include "core/analyze/units.h"
#include "core/base/system.h"
#include "core/collect/limits.h"
#include "core/collect/page_map.h"
#include "core/ledger/directory.h"
#include "core/ledger/layout.h"

namespace memcreep {
namespace {

using enum Remark::Sight;

// A week's recording.
constexpr uint64_t kDiskWanted = 100'000'000;

std::string SizeText(uint64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

Remark ExaminePages() {
  if (ReadFile("/proc/self/smaps").value_or("").find("\nPss:") == std::string::npos)
    return {kUnseen, "pages", "/proc/PID/smaps cannot be read, so the total cannot be split into accounts."};
  const UniqueFd process = OpenAt(AT_FDCWD, "/proc/self");
  const auto on_stack = reinterpret_cast<uintptr_t>(&process);
  if (!PageMap(process.get()).Count(on_stack, on_stack + 1)) {
    return {kPartly, "pages",
            "/proc/PID/pagemap cannot be read, so untouched blocks and copied pages are blamed only roughly."};
  }
  return {kSeen, "pages", "The kernel tells which pages are resident, shared and copied."};
}

void ExamineLimits(Remarks& remarks) {
  const journal::Limits limits = ReadLimits(getpid());
  remarks.push_back(
      {kSeen, "limit",
       absl::StrCat("Forecasts are made against the ", limits.source(), "'s ", SizeText(limits.memory_bytes()), " and ",
                    SizeText(limits.swap_bytes()), " of swap. Usable CPUs: ", limits.cpus(),
                    ". /dev/shm: ", SizeText(limits.shm_bytes()), ".")});
  remarks.push_back(
      limits.has_oom_kills()
          ? Remark{kSeen, "kills", "The kernel counts out-of-memory kills, so one can be confirmed."}
          : Remark{kPartly, "kills", "The kernel has no count of out-of-memory kills, so one is at best `likely`."});
}

void ExamineUlimits(Remarks& remarks) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < ledger::kFileBytes) {
    remarks.push_back({kUnseen, "ulimit",
                       absl::StrCat("Files are limited to ", SizeText(limit.rlim_cur), " and a ledger may take ",
                                    SizeText(ledger::kFileBytes), ", so no stacks are recorded. Raise `ulimit -f`.")});
  }
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    remarks.push_back(
        {limit.rlim_cur / 4 < ledger::kFileBytes ? kUnseen : kFact, "ulimit",
         absl::StrCat("Address space is limited to ", SizeText(limit.rlim_cur), ". A process with under ",
                      SizeText(4 * ledger::kFileBytes), " of it free gets no stacks. Raise `ulimit -v`.")});
  }
}

}  // namespace

Remarks ExamineMachine() {
  utsname system{};
  uname(&system);
  Remarks remarks = {{kFact, "system", absl::StrCat("Linux ", system.release, ", glibc ", gnu_get_libc_version(), ".")},
                     ExaminePages()};
  ExamineLimits(remarks);
  ExamineUlimits(remarks);
  if (access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0)
    remarks.push_back({kFact, "gpu", "Only host memory is watched, not the GPU's."});
  return remarks;
}

Remark ExamineOutput(const std::filesystem::path& output) {
  std::filesystem::path existing = std::filesystem::absolute(output);
  std::error_code ignored;
  while (!std::filesystem::exists(existing, ignored)) existing = existing.parent_path();
  const std::string name = existing.string();
  if (!std::filesystem::is_directory(existing) || access(name.c_str(), W_OK | X_OK) != 0)
    return {kUnseen, "recording", name + " is not a writable directory. Give one with -o or MEMCREEP_OUTPUT."};
  const uint64_t free = std::filesystem::space(existing, ignored).available;
  if (free < kDiskWanted)
    return {kPartly, "recording", name + " has only " + SizeText(free) + " free, and a long job may take 100 MB."};
  return {
      kSeen, "recording",
      name + " is writable, with " + SizeText(free) + " free." +
          (ledger::internal::SuitsLedgers(name.c_str()) ? "" : " It is no local disk, so live ledgers go to TMPDIR.")};
}

}  // namespace memcreep
