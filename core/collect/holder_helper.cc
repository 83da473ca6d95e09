#include "core/collect/holder_helper.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "core/collect/open_memory.h"
#include "core/heap/look.h"
#include "core/heap/process_memory.h"
#include "core/ledger/election.h"

namespace memcreep {
namespace {

using journal::HeapLook;

// With what it inherits, and what it takes between two checks, the helper stays under 256 MiB.
constexpr uint64_t kMostRoomBytes = 216 << 20, kLeastRoomBytes = 24 << 20;
constexpr Duration kMostCpu = 9500ms;
constexpr unsigned kLongestLookSeconds = 600;

uint64_t OwnPeakBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

HeapLook LookThatEnded(HeapLook::Outcome outcome) {
  HeapLook look;
  look.set_outcome(outcome);
  return look;
}

}  // namespace

struct HolderHelper::Mailbox {
  uint32_t size;
  std::array<char, 2 << 20> bytes;
};

HolderHelper::~HolderHelper() {
  if (mailbox_ != nullptr) munmap(mailbox_, sizeof *mailbox_);
}

Member* HolderHelper::MostWorthALook(Duration age) {
  absl::flat_hash_map<uint64_t, Holdings> copied;
  for (const Member& member : tree_.members()) {
    if (!member.counts() || !member.process.forked() || !member.journaled_holdings) continue;
    for (const auto& [key, held] : *member.journaled_holdings) {
      if (key.kind == journal::Holding::COPIED) copied[member.process.parent()][key].bytes += held.bytes;
    }
  }
  Member* chosen = nullptr;
  int64_t most = 0;
  for (Member& member : tree_.members()) {
    if (!member.counts() || !member.status || member.ledger() == nullptr || !member.journaled_holdings) continue;
    const ledger::Header& header = member.ledger()->view().header();
    if (header.are_holders_off != 0 || (header.troubles & ledger::kUnknownPython) != 0) continue;
    Suspects& suspects = member.images.back()->suspects;
    suspects.Review(*member.ledger(),
                    {*member.journaled_holdings, copied[member.process.id()], member.status->anon_kib * 1024},
                    kernel_.Now());
    if (const int64_t worth = schedule_.Worth(suspects.gains(), age); worth > most) {
      most = worth;
      chosen = &member;
    }
  }
  return chosen;
}

void HolderHelper::Review(Duration age, uint64_t available_bytes, journal::Record& record) {
  if (!schedule_.IsReviewDue(age)) return;
  Poll(age, record);
  Member* member = MostWorthALook(age);
  if (member == nullptr || child_ != 0) return;
  if (available_bytes / 2 >= kLeastRoomBytes) {
    Start(*member, std::min(available_bytes / 2, kMostRoomBytes));
  } else if (!std::exchange(has_held_back_, true)) {
    *record.add_looks() = LookThatEnded(HeapLook::NEAR_LIMIT);
  }
}

void HolderHelper::Start(Member& member, uint64_t room_bytes) {
  if (mailbox_ == nullptr) {
    void* shared = mmap(nullptr, sizeof *mailbox_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return;
    mailbox_ = static_cast<Mailbox*>(shared);
  }
  mailbox_->size = 0;
  subject_ = member.process.id();
  schedule_.Begin(member.images.back()->suspects.gains());
  const pid_t child = fork();
  child_ = std::max(child, 0);
  if (child != 0) return;
  close(ledger::kCollectorLockFd);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  WriteAll(OpenAt(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY).get(), "1000");
  prctl(PR_SET_NAME, "memcreep-heap");
  // Its core would hold the job's data.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  setpriority(PRIO_PROCESS, 0, 10);
  alarm(kLongestLookSeconds);
  const HeapLook look = Look(member, room_bytes);
  if (!look.SerializeToArray(mailbox_->bytes.data(), static_cast<int>(mailbox_->bytes.size()))) _exit(1);
  mailbox_->size = static_cast<uint32_t>(look.ByteSizeLong());
  _exit(0);
}

HeapLook HolderHelper::Look(Member& member, uint64_t room_bytes) const {
  const uint64_t most_bytes = OwnPeakBytes() + room_bytes;
  UniqueFd file = OpenMemory(kernel_, member, ledgers_);
  // One that has ended has nothing to tell.
  if (!file)
    return LookThatEnded(kernel_.ReadLink(member.directory + "/exe") || errno != ENOENT ? HeapLook::REFUSED
                                                                                        : HeapLook::COMPLETE);
  const std::string root = tree_.RootOf(member).value_or("");
  heap::ProcessMemory memory(kernel_, member.directory, root, std::move(file),
                             std::bit_floor(room_bytes / 5 / heap::kLineBytes));
  const std::optional<heap::Runtime> runtime = heap::FindRuntime(kernel_, memory, root);
  if (!runtime) return LookThatEnded(memory.regions().empty() ? HeapLook::COMPLETE : HeapLook::NO_INTERPRETER);
  Suspects& suspects = member.images.back()->suspects;
  const HeapLook look =
      heap::LookForHolders(memory, {.runtime = *runtime,
                                    .targets = suspects.Targets(*member.ledger()),
                                    .is_thorough = LookSchedule::IsThorough(suspects.gains()),
                                    .most_objects = room_bytes / 20,
                                    .spent =
                                        [&] {
                                          return std::max(std::chrono::duration<double>(OwnCpuTime()) / kMostCpu,
                                                          OwnPeakBytes() > most_bytes ? heap::kOnlyNamesLeft : 0.0);
                                        },
                                    .pause = [] { std::this_thread::sleep_for(15ms); }});
  return memory.IsStillThere() ? look : LookThatEnded(HeapLook::COMPLETE);
}

void HolderHelper::Poll(Duration age, journal::Record& record) { Reap(age, WNOHANG, record); }

void HolderHelper::Finish(Duration age, journal::Record& record) {
  if (child_ != 0) kill(child_, SIGKILL);
  Reap(age, 0, record);
}

void HolderHelper::Reap(Duration age, int options, journal::Record& record) {
  int status = 0;
  rusage usage{};
  if (child_ == 0 || wait4(child_, &status, options, &usage) == 0) return;
  child_ = 0;
  HeapLook look;
  const bool was_stopped = options == 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (!look.ParseFromArray(mailbox_->bytes.data(), static_cast<int>(mailbox_->size)) || (status != 0 && !was_stopped))
    look = LookThatEnded(HeapLook::FAILED);
  const auto spent = [](const timeval& time) { return DurationOf({time.tv_sec, 1000 * time.tv_usec}); };
  const Duration cpu = spent(usage.ru_utime) + spent(usage.ru_stime);
  const bool has_told = !look.holders().empty() || look.outcome() != HeapLook::COMPLETE;
  schedule_.End(age, cpu, has_told);
  if (!has_told) return;
  look.set_process(subject_);
  look.set_time_ns(Nanoseconds(kernel_.Now()));
  look.set_cpu_ns(cpu.count());
  look.set_peak_kib(usage.ru_maxrss);
  *record.add_looks() = std::move(look);
}

}  // namespace memcreep
