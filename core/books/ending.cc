#include "core/books/ending.h"

#include <csignal>

#include "core/books/limit.h"
#include "core/kernel/kernel.h"

namespace memcreep {
namespace {

using journal::Reading;

constexpr double kNearLimit = 0.85;

// The process whose fate is the job's: the one that `run` started, else the first.
const journal::Process* Root(const HostRecording& host) {
  const journal::Process* root = nullptr;
  const auto merit = [&](const journal::Process& p) {
    const bool failed = p.signal() != 0 || p.status() != 0;
    return std::tuple(host.launches.contains(p.pid()), !host.processes.contains(p.parent()), failed && p.has_rank(),
                      -p.started_ns());
  };
  for (const auto& [id, process] : host.processes) {
    if (root == nullptr || merit(process) > merit(*root)) root = &process;
  }
  return root;
}

void DescribeRoot(const HostRecording& host, Ending& ending) {
  const journal::Process* root = Root(host);
  auto launch = root != nullptr ? host.launches.find(root->pid()) : host.launches.begin();
  if (launch != host.launches.end() && launch->second.ended_ns() != 0) {
    if (launch->second.has_status()) ending.status = launch->second.status();
    if (launch->second.signal() != 0) ending.signal = launch->second.signal();
  } else if (host.running || (host.attachment() != nullptr && host.attachment()->has_detached())) {
    ending.kind = EndingKind::kRunning;
    ending.has_detached = !host.running;
    return;
  } else if (root == nullptr || root->ended_ns() == 0) {
    return;
  } else {
    if (root->has_status()) ending.status = root->status();
    if (root->signal() != 0) ending.signal = root->signal();
  }
  // The shim sees every exit, so a watched process that ended without one was killed.
  if (ending.status) {
    ending.kind = EndingKind::kExited;
  } else if (ending.signal || (root != nullptr && root->ledger() != 0)) {
    ending.kind = EndingKind::kSignalled;
  }
}

bool KillCounterRose(const HostRecording& host, int64_t time_ns) {
  // Readings under different limits are of different cgroups, whose counters have nothing to do with each other.
  std::map<uint64_t, uint64_t> kills_by_limit;
  for (const journal::Limits& now : host.limits) {
    if (!now.has_oom_kills() || (!now.kills_are_own() && now.source() != "cgroup")) continue;
    uint64_t& before = kills_by_limit.try_emplace(now.memory_bytes(), now.oom_kills()).first->second;
    // Freeing a large process's memory can take seconds. Where the collector died too, `run` reads the counter later.
    if (now.oom_kills() > before && std::abs(Seconds(now.time_ns(), time_ns)) < 30) return true;
    before = now.oom_kills();
  }
  return false;
}

bool WasNearLimit(const Story& story, size_t index, int64_t held, std::optional<int64_t> limit_bytes) {
  const Tally& then = story.tallies[index];
  // The last tick is up to a second old, so the climb before it is carried on for that long.
  int64_t highest = held;
  int64_t climb = 0;
  for (size_t i = index + 1; i-- > 0 && Seconds(then.time_ns, story.tallies[i].time_ns) <= 2.5;) {
    highest = std::max(highest, story.tallies[i].total + story.tallies[i].spike);
    if (i > 0) climb = std::max(climb, story.tallies[i].total - story.tallies[i - 1].total);
  }
  // Asking whether it would fit under another limit does not change why it died.
  for (const std::optional<int64_t> limit : {limit_bytes, EnforcedLimit(*story.host).bytes}) {
    if (limit && static_cast<double>(highest + climb) >= kNearLimit * static_cast<double>(*limit)) return true;
  }
  // Others under the same limit may have taken the rest.
  const std::vector<journal::Limits>& limits = story.host->limits;
  const auto after = std::ranges::upper_bound(limits, then.time_ns, {}, &journal::Limits::time_ns);
  return after != limits.begin() && after[-1].swap_bytes() == 0 &&
         after[-1].available_bytes() < after[-1].memory_bytes() / 10;
}

// The process that was killed outright, or vanished. Among several, the first of the last few seconds, then the
// largest.
const journal::Process* Victim(const Story& story, const Ending& ending) {
  const HostRecording& host = *story.host;
  const journal::Process* root = Root(host);
  const bool job_failed = ending.kind != EndingKind::kExited || ending.status != 0;
  std::vector<const journal::Process*> killed;
  for (const auto& [id, process] : host.processes) {
    const bool is_main = std::ranges::count(story.roles.mains, id) != 0;
    const int signal = &process == root ? ending.signal.value_or(0) : process.signal();
    const bool exited = &process == root ? ending.status.has_value() : process.has_status();
    const bool is_gone = process.ended_ns() != 0 || !host.running;
    // With no shim to see it exit, a process that vanished may well have.
    const bool is_unexplained = host.attachment() != nullptr ? is_main && ending.kind != EndingKind::kRunning
                                                             : process.ledger() != 0 && (is_main || !host.running);
    const bool vanished = signal == 0 && !exited && is_gone && job_failed && is_unexplained;
    if (signal == SIGKILL || signal == SIGBUS || vanished || (signal != 0 && is_main)) killed.push_back(&process);
  }
  if (killed.empty()) return nullptr;
  const auto end_of = [&](const journal::Process* p) {
    return p->ended_ns() != 0 ? p->ended_ns() : story.tallies.back().time_ns;
  };
  const int64_t latest = end_of(std::ranges::max(killed, {}, end_of));
  return std::ranges::max(killed, {}, [&](const journal::Process* p) {
    const Process& entry = story.roles.ProcessOf(p->id());
    const bool is_sure = (p == root ? ending.signal.value_or(0) : p->signal()) == SIGKILL;
    return std::tuple(Seconds(latest, end_of(p)) < 15, is_sure,
                      story.roles.groups[entry.group].role == Role::kMain && !story.roles.groups[entry.group].is_helper,
                      entry.highest_rss, -end_of(p));
  });
}

// The reading of a process as it was left, else the last one that has it.
size_t LastReadingOf(const Story& story, const journal::Process& victim) {
  const std::vector<Reading>& readings = story.host->readings;
  size_t last = readings.size() - 1;
  for (size_t i = readings.size(); i-- > 0;) {
    if (std::ranges::count(readings[i].processes(), victim.id(), &journal::ProcessReading::process) == 0) continue;
    last = i;
    break;
  }
  // Those killed together are read one after another.
  while (last + 1 < readings.size() && readings[last + 1].cause() == Reading::DEATH &&
         Seconds(readings[last + 1].time_ns(), readings[last].time_ns()) < 0.1) {
    ++last;
  }
  return last;
}

}  // namespace

Ending DescribeEnding(const Story& story, std::optional<int64_t> limit_bytes, StackCatalog& catalog) {
  const HostRecording& host = *story.host;
  Ending ending{.seconds = story.seconds()};
  DescribeRoot(host, ending);
  ending.epoch = story.EpochAt(ending.seconds);
  ending.shm_was_full = std::ranges::any_of(host.limits, [](const journal::Limits& limits) {
    return DiskSpace{limits.shm_bytes(), limits.shm_free_bytes()}.is_full();
  });
  const journal::Process* victim = story.tallies.empty() ? nullptr : Victim(story, ending);
  if (victim == nullptr) return ending;

  const size_t index = LastReadingOf(story, *victim);
  std::vector<Moment> last_minute;
  Balance held = ItemizeAt(story, index, last_minute, catalog);
  const size_t entry = story.roles.index.at(victim->id());
  const std::optional<int> signal =
      victim == Root(host) && ending.signal ? ending.signal : story.roles.processes[entry].signal;
  if (signal.value_or(SIGKILL) == SIGKILL) {
    if (KillCounterRose(host, story.tallies[index].time_ns)) {
      ending.confidence = "confirmed";
    } else if (WasNearLimit(story, index, held.total(), limit_bytes)) {
      ending.confidence = "likely";
    }
  }
  const bool job_was_unharmed =
      ending.kind == EndingKind::kRunning || (ending.kind == EndingKind::kExited && ending.status == 0);
  const bool is_main = std::ranges::count(story.roles.mains, victim->id()) != 0;
  // Jobs kill their own helpers all the time.
  if (job_was_unharmed && ending.confidence.empty() && !is_main && !victim->forked()) return ending;
  if (!ending.confidence.empty() && (!job_was_unharmed || (is_main && ending.kind != EndingKind::kRunning))) {
    ending.kind = EndingKind::kOomKilled;
  }
  ending.victim = entry;
  ending.victim_signal = signal;
  ending.seconds = held.seconds;
  ending.epoch = story.EpochAt(held.seconds);
  ending.held = std::move(held);
  ending.last_minute = std::move(last_minute);
  return ending;
}

}  // namespace memcreep
