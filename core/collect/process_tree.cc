#include "core/collect/process_tree.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "core/ledger/directory.h"

namespace memcreep {
namespace {

constexpr int kPidfdOpen = 434;

std::optional<proc::Stat> ReadStat(int directory, const std::string& path = "stat") {
  return proc::ParseStat(ReadFileAt(directory, path.c_str()).value_or(""));
}

// From Linux 6.15, a pidfd remembers how its process ended.
std::optional<int> RememberedWaitStatus(const UniqueFd& pidfd) {
  struct Info {
    uint64_t mask;
    std::array<uint32_t, 13> unused;
    int32_t wait_status;
  };
  constexpr uint64_t kExitInfo = 1 << 3;
  Info info{.mask = kExitInfo};
  if (ioctl(pidfd.get(), _IOWR(0xff, 11, Info), &info) != 0 || (info.mask & kExitInfo) == 0) return std::nullopt;
  return info.wait_status;
}

std::string CommandOf(int directory) {
  std::string command = ReadFileAt(directory, "cmdline").value_or("").substr(0, sizeof ledger::Header::command);
  std::ranges::replace(command, '\0', ' ');
  return command.substr(0, command.find_last_not_of(' ') + 1);
}

}  // namespace

ProcessTree::ProcessTree(std::filesystem::path ledgers, std::string host_key, Interner& interner)
    : ledgers_(std::move(ledgers)), host_key_(std::move(host_key)), interner_(interner) {}

void ProcessTree::Refresh(int64_t now_ns, bool thorough) {
  // Statuses come first, so that a process that is seen to have ended has its last ledger listed already.
  for (Member& member : members_) ReadStatus(member, now_ns);
  ScanLedgers(now_ns);
  if (thorough || now_ns - searched_ns_ >= kSecond) ScanForDescendants(now_ns);
  for (Member& member : members_) {
    for (const auto& image : member.images) image->ended = member.ended || image != member.images.back();
    if (LedgerFold* fold = member.ledger()) {
      const bool forked = member.process.forked();
      const bool had_signal = member.process.signal() != 0;
      fold->Describe(member.process);
      if (had_signal) member.process.clear_status();
      // It may have called exec on a program that the shim is not loaded into.
      Image& image = *member.images.back();
      image.is_outlived = image.is_outlived || (image.is_unlocked && !member.ended);
      if (image.is_outlived) {
        member.process.clear_ledger();
        member.process.clear_period();
      }
      if (!member.ended && !image.mapped->IsLive()) {
        image.is_unlocked = true;
        member.process.set_forked(forked &&
                                  ReadStat(member.directory.get()).value_or(proc::Stat{.forked = true}).forked);
      }
    }
  }
}

void ProcessTree::Sweep() {
  for (Member& member : members_) {
    std::erase_if(member.images, [&](const std::unique_ptr<Image>& image) {
      if (!image->ended) return false;
      unlink((ledgers_ / image->name).c_str());
      known_files_.erase(image->name);
      return true;
    });
  }
  members_.remove_if([](const Member& member) { return member.ended; });
}

Member* ProcessTree::Find(uint64_t id) {
  const auto found = std::ranges::find(members_, id, [](const Member& member) { return member.process.id(); });
  return found != members_.end() ? &*found : nullptr;
}

Member* ProcessTree::WithPid(uint32_t pid) {
  const auto found =
      std::find_if(members_.rbegin(), members_.rend(), [&](const Member& m) { return m.process.pid() == pid; });
  return found != members_.rend() ? &*found : nullptr;
}

void ProcessTree::ScanLedgers(int64_t now_ns) {
  std::vector<std::unique_ptr<Image>> fresh;
  held_ = false;
  for (const std::string& name : List(ledgers_)) {
    const std::filesystem::path path = ledgers_ / name;
    if (name.ends_with(ledger::kHoldSuffix)) {
      const bool locked = ledger::IsLocked(path.c_str());
      held_ = held_ || locked;
      const int64_t pid = known_files_.contains(name) ? 0 : ledger::LeadingNumber(ReadFile(path).value_or(""), 0);
      if (pid > 0 && locked && known_files_.insert(name).second && WithPid(pid) == nullptr) Adopt(pid, now_ns);
    } else if (name.ends_with(ledger::kLedgerSuffix) && !known_files_.contains(name)) {
      if (auto mapped = MappedLedger::Open(path, true)) {
        known_files_.insert(name);
        fresh.push_back(std::make_unique<Image>(name, std::move(mapped), interner_));
      } else if (kill(static_cast<pid_t>(ledger::LeadingNumber(name, 0)), 0) != 0 && errno == ESRCH &&
                 MappedLedger::Open(path, false) == nullptr) {
        unlink(path.c_str());  // Its process was killed while creating it.
      }
    }
  }
  std::ranges::sort(fresh, {}, [](const auto& image) { return image->header().created_ns; });
  for (auto& image : fresh) Attach(std::move(image), now_ns);
}

void ProcessTree::Attach(std::unique_ptr<Image> image, int64_t now_ns) {
  ledger::Header& header = image->header();
  Member* member = WithPid(header.pid);
  if (member == nullptr || (member->ended && image->mapped->IsLive())) member = Adopt(header.pid, now_ns);
  if (member == nullptr) {
    // It came and went between two ticks.
    member = &members_.emplace_back();
    member->process.set_id(header.nonce);
    member->process.set_pid(header.pid);
    member->process.set_ended_ns(now_ns);
    member->ended = true;
  }
  const Member* parent = WithPid(header.parent_pid);
  if (parent != nullptr && parent != member && member->process.parent() == 0)
    member->process.set_parent(parent->process.id());
  if (member->images.empty()) member->process.set_started_ns(static_cast<int64_t>(header.created_ns));
  if (parent != nullptr && parent->ledger() != nullptr &&
      parent->ledger()->view().header().nonce == header.parent_nonce) {
    member->process.set_fork_stack(parent->ledger()->Stack(header.fork_stack));
  }
  member->images.push_back(std::move(image));
}

void ProcessTree::ScanForDescendants(int64_t now_ns) {
  searched_ns_ = now_ns;
  // The last field is the newest pid. While that stands still, there is nothing to find.
  const std::string load = ReadFile("/proc/loadavg").value_or("");
  const std::string newest = load.substr(load.rfind(' ') + 1);
  if (!newest.empty() && newest == newest_pid_) return;
  newest_pid_ = newest;

  absl::flat_hash_set<uint32_t> ours;
  for (const Member& member : members_) ours.insert(member.process.pid());
  absl::flat_hash_set<uint32_t> strangers;
  for (const std::string& name : List("/proc")) {
    const auto pid = static_cast<uint32_t>(ledger::LeadingNumber(name, 0));
    if (pid == 0 || ours.contains(pid)) continue;
    const auto stat = strangers_.contains(pid) ? std::nullopt : ReadStat(AT_FDCWD, "/proc/" + name + "/stat");
    if (stat && !stat->ended && ours.contains(stat->parent) && pid != static_cast<uint32_t>(getpid())) {
      if (Adopt(pid, now_ns) != nullptr) ours.insert(pid);
    } else {
      strangers.insert(pid);
    }
  }
  strangers_ = std::move(strangers);
}

Member* ProcessTree::Adopt(uint32_t pid, int64_t now_ns) {
  UniqueFd directory = OpenAt(AT_FDCWD, ("/proc/" + std::to_string(pid)).c_str(), O_DIRECTORY);
  const std::optional<proc::Stat> stat = directory ? ReadStat(directory.get()) : std::nullopt;
  if (!stat) return nullptr;
  const Member* parent = WithPid(stat->parent);
  Member& member = members_.emplace_back();
  member.directory = std::move(directory);
  member.pidfd = UniqueFd(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
  journal::Process& process = member.process;
  process.set_id(ledger::Mix(ledger::Mix(ledger::MixText(0, host_key_), pid), stat->start_ticks));
  process.set_pid(pid);
  process.set_started_ns(now_ns);
  process.set_forked(stat->forked);
  process.set_command(CommandOf(member.directory.get()));
  if (parent != nullptr) {
    process.set_parent(parent->process.id());
    if (parent->process.has_rank()) process.set_rank(parent->process.rank());
  }
  ReadStatus(member, now_ns);
  if (stat->forked && member.status) process.set_anon_kib_at_fork(member.status->anon_kib);
  return &member;
}

void ProcessTree::ReadStatus(Member& member, int64_t now_ns) {
  if (member.ended) return;
  journal::Process& process = member.process;
  if (const auto status = proc::ParseStatus(ReadFileAt(member.directory.get(), "status").value_or(""))) {
    const uint64_t rss = status->anon_kib + status->file_kib + status->shmem_kib;
    if (member.status && status->high_water_kib > std::max(member.status->high_water_kib, rss)) {
      // What fell since may have been a file's pages, which are not part of the total.
      const uint64_t other = std::max(status->file_kib, member.status->file_kib) + status->shmem_kib + status->anon_kib;
      member.spike_kib = std::max(member.spike_kib, status->high_water_kib - std::min(status->high_water_kib, other));
    }
    member.status = status;
    if (member.images.empty() && process.forked() &&
        !ReadStat(member.directory.get()).value_or(proc::Stat{.forked = true}).forked) {
      process.set_forked(false);
      process.set_command(CommandOf(member.directory.get()));
    }
    return;
  }
  const std::optional<proc::Stat> stat = ReadStat(member.directory.get());
  if (stat && !stat->ended) return;
  member.ended = true;
  process.set_ended_ns(now_ns);
  const std::optional<int> wait_status = stat ? stat->wait_status : RememberedWaitStatus(member.pidfd);
  if (wait_status && WIFSIGNALED(*wait_status)) {
    process.set_signal(WTERMSIG(*wait_status));
  } else if (wait_status) {
    process.set_status(WEXITSTATUS(*wait_status));
  }
}

}  // namespace memcreep
