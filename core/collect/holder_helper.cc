#include "core/collect/holder_helper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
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
constexpr int kLongestAnswer = 200 << 10;  // What a socket takes by default.
constexpr unsigned kLongestLookSeconds = 600;

uint64_t OwnPeakBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

}  // namespace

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
    has_seen_python_ = has_seen_python_ || suspects.has_python();
    has_had_suspect_ = has_had_suspect_ || !suspects.gains().empty();
    imported_at_ = std::max(imported_at_, suspects.imported_at());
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
  if (member == nullptr) return;
  if (child_ != 0 && schedule_.IsOvertaken(member->images.back()->suspects.gains(), age)) Stop(age, record);
  if (child_ != 0) return;
  if (available_bytes / 2 >= kLeastRoomBytes) {
    Start(*member, age, std::min(available_bytes / 2, kMostRoomBytes));
  } else if (!std::exchange(has_held_back_, true)) {
    record.add_looks()->set_outcome(HeapLook::NEAR_LIMIT);
  }
}

void HolderHelper::Start(Member& member, Duration age, uint64_t room_bytes) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  UniqueFd childs_end(ends[1]);
  answers_ = UniqueFd(ends[0]);
  subject_ = member.process.id();
  has_told_ = false;
  schedule_.Begin(member.images.back()->suspects.gains(), age);
  const pid_t child = fork();
  child_ = std::max(child, 0);
  if (child != 0) return;
  answers_ = std::move(childs_end);
  close(ledger::kCollectorLockFd);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "memcreep-heap");
  WriteAll(OpenAt(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY).get(), "1000");
  // Its core would hold the job's data.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  setpriority(PRIO_PROCESS, 0, 10);
  alarm(kLongestLookSeconds);
  _exit(Look(member, age, room_bytes));
}

// A process that has ended meanwhile has nothing to tell, and that is no failure.
HeapLook::Outcome HolderHelper::Look(Member& member, Duration age, uint64_t room_bytes) const {
  const uint64_t most_bytes = OwnPeakBytes() + room_bytes;
  const auto has_ended = [&] { return !proc::ParseStatus(kernel_.Read(member.directory + "/status").value_or("")); };
  UniqueFd file = OpenMemory(kernel_, member, ledgers_);
  if (!file) return has_ended() ? HeapLook::COMPLETE : HeapLook::REFUSED;
  const std::string root = tree_.RootOf(member).value_or("");
  heap::ProcessMemory memory(kernel_, member.directory, root, std::move(file),
                             std::bit_floor(room_bytes / 5 / heap::kLineBytes));
  const std::chrono::duration<double> most_cpu = schedule_.CpuOfLook(age);
  const auto spent = [&] {
    return std::max(OwnCpuTime() / most_cpu, OwnPeakBytes() > most_bytes ? heap::kOnlyNamesLeft : 0.0);
  };
  const auto tell = [&](const HeapLook& look) {
    if (!memory.IsStillThere()) _exit(HeapLook::COMPLETE);
    WriteAll(answers_.get(), look.SerializeAsString());
  };
  Suspects& suspects = member.images.back()->suspects;
  const std::optional<heap::Runtime> runtime = heap::FindRuntime(kernel_, memory, root);
  const bool was_found =
      runtime && heap::LookForHolders(
                     memory, {*runtime, suspects.Targets(*member.ledger()), LookSchedule::CpuOfScan(age) / most_cpu,
                              room_bytes / 20, spent, [] { std::this_thread::sleep_for(15ms); }, tell});
  return was_found || has_ended() ? HeapLook::COMPLETE : HeapLook::NO_INTERPRETER;
}

void HolderHelper::Poll(Duration age, journal::Record& record) { Reap(age, WNOHANG, record); }

void HolderHelper::Stop(Duration age, journal::Record& record) {
  if (child_ != 0) kill(child_, SIGKILL);
  Reap(age, 0, record);
}

void HolderHelper::TakeAnswers(journal::Record& record) {
  const auto bytes = std::make_unique_for_overwrite<char[]>(kLongestAnswer);
  for (ssize_t size = 0; (size = recv(answers_.get(), bytes.get(), kLongestAnswer, MSG_DONTWAIT)) > 0;) {
    HeapLook look;
    if (!look.ParseFromArray(bytes.get(), static_cast<int>(size)) || look.holders().empty()) continue;
    has_told_ = true;
    look.set_process(subject_);
    look.set_time_ns(Nanoseconds(kernel_.Now()));
    *record.add_looks() = std::move(look);
  }
}

void HolderHelper::Reap(Duration age, int options, journal::Record& record) {
  if (child_ == 0) return;
  int status = 0;
  rusage usage{};
  const bool has_ended = wait4(child_, &status, options, &usage) != 0;
  TakeAnswers(record);
  if (!has_ended) return;
  child_ = 0;
  answers_ = UniqueFd();
  const bool was_stopped = options == 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : was_stopped ? HeapLook::COMPLETE : HeapLook::FAILED;
  const auto spent = [](const timeval& time) { return DurationOf({time.tv_sec, 1000 * time.tv_usec}); };
  const Duration cpu = spent(usage.ru_utime) + spent(usage.ru_stime);
  schedule_.End(age, cpu, has_told_ || code != HeapLook::COMPLETE);
  HeapLook& look = *record.add_looks();
  look.set_outcome(HeapLook::Outcome_IsValid(code) ? static_cast<HeapLook::Outcome>(code) : HeapLook::FAILED);
  look.set_cpu_ns(std::max<int64_t>(cpu.count(), 1));
  look.set_peak_kib(usage.ru_maxrss);
}

}  // namespace memcreep
