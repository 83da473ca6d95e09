#include "core/recording/load.h"

#include <cstdio>
#include <memory>

#include "absl/strings/str_cat.h"
#include "core/ledger/directory.h"
#include "core/recording/journal.h"
#include "core/recording/leftovers.h"
#include "core/recording/mapped_ledger.h"

namespace memcreep {
namespace {

namespace fs = std::filesystem;

// A collector on another host shows that it is alive only by writing.
constexpr int64_t kFreshNs = 30 * kSecond;

struct LedgersPlace {
  std::string host_key;
  fs::path path;
};

std::vector<LedgersPlace> FindLedgers(const fs::path& directory) {
  std::vector<LedgersPlace> places;
  for (const std::string& name : List(directory)) {
    if (!name.starts_with(ledger::kLedgersPrefix)) continue;
    const std::string rest = name.substr(ledger::kLedgersPrefix.size());
    const std::optional<std::string> elsewhere = ReadFile(directory / name, sizeof(ledger::Path));
    places.push_back({rest.substr(0, rest.rfind('-')), elsewhere ? fs::path(*elsewhere) : directory / name});
  }
  return places;
}

std::optional<int64_t> ModifiedNs(const fs::path& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  return file.st_mtim.tv_sec * kSecond + file.st_mtim.tv_nsec;
}

absl::Status LoadJournal(const fs::path& path, Recording& recording) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "rb"),
                                                   &fclose);
  const bool is_recent = path.extension() == kRecentSuffix;
  // A running collector replaces its recent files.
  if (!file) return is_recent ? absl::OkStatus() : ErrnoError("cannot read " + path.string());

  HostRecording* host = nullptr;
  const JournalEnd end = ReadJournal([&](char* buffer, size_t size) { return fread(buffer, 1, size, file.get()); },
                                     [&](journal::Record& record) {
                                       if (host == nullptr) host = &recording.hosts[record.host().key()];
                                       if (record.has_host() && host->host.key().empty()) host->host = record.host();
                                       recording.Add(*host, record);
                                     });
  const std::string name = path.filename().string();
  if (end.kind == JournalEnd::kNewerVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat(path.string(), " was written by a newer memcreep. Upgrade to read it."));
  }
  if (end.kind == JournalEnd::kDamaged) {
    recording.damaged = recording.damaged || !is_recent;
    recording.notices.push_back(
        absl::StrCat(name, " is damaged at byte ", end.offset, ". Only what comes before is reported."));
  } else if (end.kind == JournalEnd::kCutShort && !is_recent) {
    recording.notices.push_back(
        absl::StrCat(name, " is cut short at byte ", end.offset, ". It was read up to its last whole record."));
  }
  if (is_recent && host != nullptr && host->host.key() != ledger::HostKey().view()) {
    // A copy is fresh too, so the other host's own clock must roughly agree.
    const double last_tick = host->readings.empty() ? 0 : static_cast<double>(host->readings.back().time_ns());
    const double written =
        static_cast<double>(host->host.wall_ns()) + last_tick - static_cast<double>(host->host.monotonic_ns());
    host->running = host->running || (WallNs() - ModifiedNs(path).value_or(0) < kFreshNs &&
                                      static_cast<double>(WallNs()) - written < 4 * kFreshNs);
  }
  return absl::OkStatus();
}

struct LedgerFile {
  uint64_t created_ns;
  uint32_t pid;
  bool forked;
  std::string name;
  bool was_replaced = false;  // By exec: its process went on under a later ledger.
};

// Parents come before their children. Each is closed again, since there can be more of them than descriptors.
std::vector<LedgerFile> ListLedgers(const fs::path& directory) {
  std::vector<LedgerFile> files;
  for (const std::string& name : List(directory)) {
    const auto mapped = name.ends_with(ledger::kLedgerSuffix) ? MappedLedger::Open(directory / name, false) : nullptr;
    if (!mapped) continue;
    const ledger::Header& header = mapped->view().header();
    files.push_back({header.created_ns, header.pid, header.forked != 0, name});
  }
  std::ranges::sort(files, {}, &LedgerFile::created_ns);
  absl::flat_hash_map<uint32_t, LedgerFile*> latest;
  for (LedgerFile& file : files) {
    if (LedgerFile* earlier = std::exchange(latest[file.pid], &file)) earlier->was_replaced = !file.forked;
  }
  return files;
}

void LoadLedgers(const LedgersPlace& place, Recording& recording) {
  // A job that is just starting, or is statically linked, has no ledger, but its collector holds this lock.
  const auto known = recording.hosts.find(place.host_key);
  if (known != recording.hosts.end() && known->second.finished_ns == 0 && ledger::IsLocked(place.path.c_str())) {
    known->second.running = true;
  }
  for (const LedgerFile& file : ListLedgers(place.path)) {
    const auto mapped = MappedLedger::Open(place.path / file.name, false);
    if (!mapped) continue;
    HostRecording& host = recording.hosts[place.host_key];
    if (host.host.key().empty()) {
      host.host.set_key(place.host_key);
      host.host.set_name(place.host_key.substr(0, place.host_key.rfind('-')));
    }
    const bool live = mapped->IsLive();
    const bool has_exited = (mapped->view().header().exit_status & ledger::kExited) != 0;
    host.running = host.running || live;
    FoldLeftoverLedger(mapped->view(), live || (file.was_replaced && !has_exited), host, recording);
  }
}

absl::Status LoadJournals(const fs::path& directory, Recording& recording) {
  std::vector<std::string> names = List(directory);
  if (names.empty() && access(directory.c_str(), R_OK) != 0) {
    return ErrnoError("cannot open the recording " + directory.string());
  }
  if (std::ranges::none_of(
          names, [](const std::string& name) { return name == ledger::kJobFile || name.ends_with(kJournalSuffix); })) {
    return absl::InvalidArgumentError(
        absl::StrCat(directory.string(),
                     " is not a recording. Give the directory that `memcreep run` made, such as memcreep-DATE-PID."));
  }
  // Names begin with the host and the time, so that later descriptions of a process replace earlier ones.
  std::ranges::sort(names);
  for (const std::string_view suffix : {kJournalSuffix, kRecentSuffix}) {
    for (const std::string& name : names) {
      if (!name.ends_with(suffix)) continue;
      if (absl::Status status = LoadJournal(directory / name, recording); !status.ok()) return status;
    }
  }
  if (std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(kUnwrittenSuffix); })) {
    recording.notices.emplace_back(
        "The journal could not be written to its end, so later readings are missing. Check the disk's free space.");
  }
  return absl::OkStatus();
}

// A descendant that takes another host name, as in some containers, is recorded under that name. The first collector
// still sees it, but not its ledger.
void DropProcessesOfOtherHosts(Recording& recording) {
  absl::flat_hash_map<std::pair<uint32_t, std::string>, const HostRecording*> watchers;
  for (const auto& [key, host] : recording.hosts) {
    for (const auto& [id, process] : host.processes) {
      if (process.ledger() != 0) watchers[{process.pid(), process.command()}] = &host;
    }
  }
  for (auto& entry : recording.hosts) {
    absl::erase_if(entry.second.processes, [&](const auto& seen) {
      const auto watcher = watchers.find({seen.second.pid(), seen.second.command()});
      return seen.second.ledger() == 0 && watcher != watchers.end() && watcher->second != &entry.second;
    });
  }
}

}  // namespace

absl::StatusOr<Recording> LoadRecording(std::span<const fs::path> directories) {
  Recording recording;
  absl::flat_hash_map<std::string, bool> seen;
  for (const fs::path& directory : directories) {
    std::error_code ignored;
    if (!seen.emplace(fs::weakly_canonical(directory, ignored).string(), true).second) continue;
    if (recording.path.empty()) recording.path = directory.string();
    if (absl::Status status = LoadJournals(directory, recording); !status.ok()) return status;
    recording.Sort();
    for (auto& [key, host] : recording.hosts) host.running = host.running && host.finished_ns == 0;
    for (const LedgersPlace& place : FindLedgers(directory)) LoadLedgers(place, recording);
  }
  recording.Sort();
  if (recording.hosts.size() > 1) DropProcessesOfOtherHosts(recording);
  const bool has_processes =
      std::ranges::any_of(recording.hosts, [](const auto& entry) { return !entry.second.processes.empty(); });
  if (recording.damaged && !has_processes) {
    return absl::DataLossError(absl::StrCat(recording.path, ": ",
                                            recording.notices.front().substr(0, recording.notices.front().find(". ")),
                                            ", and nothing of the job comes before. Copy the recording again."));
  }
  return recording;
}

absl::StatusOr<fs::path> NewestRecording(const fs::path& parent) {
  std::optional<std::pair<int64_t, fs::path>> newest;
  for (const std::string& name : List(parent)) {
    const std::optional<int64_t> started = ModifiedNs(parent / name / ledger::kJobFile);
    if (!started || (newest && *started <= newest->first)) continue;
    const std::vector<std::string> inside = List(parent / name);
    if (std::ranges::any_of(inside, [](const std::string& entry) {
          return entry.ends_with(kJournalSuffix) || entry.starts_with(ledger::kLedgersPrefix);
        })) {
      newest = {*started, (parent / name).lexically_normal()};
    }
  }
  if (newest) return newest->second;
  return absl::NotFoundError("there is no recording here. Name one, or make one with `memcreep run -- COMMAND`.");
}

void AwaitCollector(const fs::path& directory, int64_t patience_ns) {
  const int64_t start = MonotonicNs();
  // Helpers such as multiprocessing's resource tracker outlive the job by a moment.
  constexpr int64_t kGraceNs = 300 * kMillisecond;
  for (const LedgersPlace& place : FindLedgers(directory)) {
    while (ledger::IsLocked(place.path.c_str()) && MonotonicNs() - start < patience_ns) {
      const bool job_runs = std::ranges::any_of(
          List(place.path), [&](const std::string& name) { return ledger::IsLocked((place.path / name).c_str()); });
      if (job_runs && MonotonicNs() - start > kGraceNs) return;
      usleep(3000);
    }
  }
}

}  // namespace memcreep
