// Everything that memcreep concludes about a job, as one value. Renderers format it and compute nothing.
// Amounts are bytes, and times are seconds from the start of the recording. Text from the job is raw bytes.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memcreep {

inline constexpr int64_t kKiB = 1 << 10;
inline constexpr int64_t kMiB = 1 << 20;

enum class Account : uint8_t {
  kHeap,
  kPythonObjects,
  kMappings,
  kThreadStacks,
  kStaticData,
  kAllocatorSlack,
  kCopied,
  kSharedMemory,
  kPageTables,
  kMemcreep,
  kUnexplained,
  kFileCache,  // Beside the total, not in it.
};
inline constexpr std::array<std::string_view, 12> kAccountNames = {
    "heap",   "python_objects", "mappings",    "thread_stacks", "static_data", "allocator_slack",
    "copied", "shared_memory",  "page_tables", "memcreep",      "unexplained", "file_cache"};

enum class Cause : uint8_t {
  kHeapLeak,
  kPythonObjects,
  kMappingLeak,
  kThreadLeak,
  kSharedMemory,
  kCopyOnWrite,
  kFragmentation,
  kFileCache,
  kPeak,
  kPlateau,
  kStep,
  kOversubscription,
};
inline constexpr std::array<std::string_view, 12> kCauseNames = {
    "heap-leak",     "python-objects", "mapping-leak", "thread-leak", "shared-memory", "copy-on-write",
    "fragmentation", "file-cache",     "peak",         "plateau",     "step",          "oversubscription"};

enum class Role : uint8_t { kMain, kWorkers };
enum class Verdict : uint8_t { kGrowing, kHealthy, kInconclusive };
enum class EpochSource : uint8_t { kMarks, kLog, kTime };
enum class EndingKind : uint8_t { kExited, kSignalled, kOomKilled, kRunning, kUnknown };

// The names in the JSON report.
constexpr std::string_view Name(Account account) { return kAccountNames[static_cast<size_t>(account)]; }
constexpr std::string_view Name(Cause cause) { return kCauseNames[static_cast<size_t>(cause)]; }
constexpr std::string_view Name(Role role) { return role == Role::kMain ? "main" : "workers"; }
constexpr std::string_view Name(Verdict verdict) {
  return std::array{"growing", "healthy", "inconclusive"}[static_cast<size_t>(verdict)];
}
constexpr std::string_view Name(EpochSource source) {
  return std::array{"marks", "log", "time"}[static_cast<size_t>(source)];
}
constexpr std::string_view Name(EndingKind kind) {
  return std::array{"exited", "signalled", "oom-killed", "running", "unknown"}[static_cast<size_t>(kind)];
}

struct Accounts {
  std::array<int64_t, kAccountNames.size()> bytes{};

  int64_t& operator[](Account account) { return bytes[static_cast<size_t>(account)]; }
  int64_t operator[](Account account) const { return bytes[static_cast<size_t>(account)]; }
  int64_t total() const { return std::accumulate(bytes.begin(), bytes.end() - 1, int64_t{0}); }
  Accounts& operator+=(const Accounts& other) {
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] += other.bytes[i];
    return *this;
  }
};

struct Frame {
  bool is_python = false;
  bool is_own = false;  // In the user's own code, not in something installed.
  bool is_inlined = false;
  std::string function;  // For stripped code, module+offset.
  std::string file;      // Empty for native code with no debug information.
  uint32_t line = 0;
  std::string module;
  std::vector<std::string> source;  // The line and its neighbours, for the user's own code.
  uint32_t first_source_line = 0;
  bool has_changed = false;  // Its file is newer than the code that ran, so it has no source.

  std::string_view source_line() const {
    return line - first_source_line < source.size() ? std::string_view(source[line - first_source_line]) : "";
  }
};

using FrameIndex = uint32_t;
using StackIndex = uint32_t;  // Stack 0 is the empty one.

struct Stack {
  std::vector<FrameIndex> frames;  // Innermost first.
  std::optional<FrameIndex> site;
  int64_t allocated_bytes = 0;  // Over the whole run, freed or not.
  double allocated_blocks = 0;
};

// A main process, the workers that one stack forked, or helpers such as a launcher.
struct Group {
  Role role = Role::kMain;
  bool is_helper = false;
  std::optional<int> rank;
  std::string host;
  std::string command;
  StackIndex forked_at = 0;
};

// What one stack holds, resident, in one account and group.
struct Share {
  int64_t bytes = 0;
  float blocks = 0;
  StackIndex stack = 0;
  uint32_t path = 0;  // In Report::paths, where 0 is none: the cached file, or the module of static data.
  uint32_t group : 23 = 0;
  Account account : 8 = Account::kHeap;
  bool is_arena : 1 = false;  // Of an allocator inside the library at `path`.
};

struct GroupBalance {
  uint32_t group = 0;
  int processes = 0;
  int threads = 0;
  int64_t rss = 0;  // Summed, as `ps` would.
  Accounts accounts;
};

// The books at one moment.
struct Balance {
  double seconds = 0;
  bool is_measured = false;     // By a page walk. Otherwise it is carried forward from the last one.
  bool has_blind_spot = false;  // Some of it could not be read, so it may be higher.
  std::string phase;
  Accounts accounts;
  std::vector<GroupBalance> groups;
  std::vector<Share> shares;  // The accounts that have stacks or files, broken down.

  int64_t total() const { return accounts.total(); }
};

// With the source `time`, a slice of time.
struct Epoch {
  int64_t number = 0;
  double begin_seconds = 0, end_seconds = 0;
  int life = 0;  // How many times the main process had been restarted.
  std::optional<Balance> floor;
  Balance peak;
};

struct Growth {
  std::optional<double> bytes_per_epoch;
  std::optional<double> error_bytes;  // Half of the 95% interval, per epoch.
  std::optional<double> bytes_per_second;
  std::optional<double> error_bytes_per_second;
};

struct Finding {
  Cause cause = Cause::kHeapLeak;
  Role role = Role::kMain;
  bool is_growing = false;  // It is a reason for the verdict `growing`.
  int64_t bytes = 0;        // Held at the last floor. For a peak, a step or a plateau, the rise.
  Growth growth;
  std::optional<FrameIndex> site;
  StackIndex stack = 0;  // Of those that share the site, the one that counts the most.
  std::string path;
  bool is_in_arena = false;      // Of an allocator inside the library at `path`.
  std::optional<double> blocks;  // Gained per epoch, or per second, by a growing finding. Otherwise held.
  std::optional<double> block_bytes;
  std::optional<int64_t> epoch;  // Of a peak or a step, or where a plateau began.
  int processes = 0;
  std::vector<int> ranks;  // Those in which it was found, if not all.
  std::string evidence;    // What was seen, in a sentence or two.
  std::string advice;
};

struct Diagnosis {
  Verdict verdict = Verdict::kInconclusive;
  Growth growth;
  bool is_settling = false;       // The allocator's slack rose, but too little and too unevenly to call it growth.
  std::vector<Finding> findings;  // Most important first.
  bool lacks_walks = false;       // Inconclusive, because floors with no page walk may hide what workers copy.
  bool is_blind = false;          // Inconclusive, because the kernel's figures could not be read.
};

struct Forecast {
  std::string host;
  std::optional<int64_t> limit_bytes;  // With usable swap.
  std::string limit_source;            // "cgroup", "machine" or "option".
  int64_t swap_bytes = 0;
  std::optional<int64_t> epoch_of_limit, earliest_epoch, latest_epoch;
  std::optional<double> seconds_to_limit, earliest_seconds, latest_seconds;  // From the end of the recording.
  std::optional<int64_t> planned_epochs;
  std::optional<int64_t> needed_bytes;
  int64_t needed_error_bytes = 0;
  bool needed_is_lower_bound = false;
  std::optional<bool> fits;
  // The line that the peaks are expected to follow, from the last epoch on.
  int64_t peak_now = 0;
  Growth peak_growth;
};

struct Moment {
  double seconds = 0;
  int processes = 0;
  int64_t rss = 0;
  Accounts accounts;
};

struct Ending {
  EndingKind kind = EndingKind::kUnknown;
  std::optional<int> status, signal;
  std::string confidence;  // Of an out-of-memory kill: "confirmed" or "likely".
  double seconds = 0;
  std::optional<int64_t> epoch;
  // Set when a process was killed, which may be a worker of a job that then exited.
  std::optional<size_t> victim;  // In Report::processes.
  std::optional<Balance> held;
  std::vector<Moment> last_minute;
  bool shm_was_full = false;
};

struct Process {
  uint32_t pid = 0;
  std::optional<size_t> parent;  // In Report::processes, which has parents first.
  uint32_t group = 0;
  std::string command;
  double begin_seconds = 0;
  std::optional<double> end_seconds;
  std::optional<int> status, signal;
  int64_t highest_rss = 0;
  std::optional<int64_t> rss, pss;  // At the page walk that found its PSS highest.
};

struct Rank {
  int rank = 0;
  std::string host;
  Diagnosis diagnosis;
  bool stands_out = false;  // It grows and most do not, or it grows far faster.
};

struct Host {
  std::string name;
  std::vector<Moment> timeline;  // Thinned to at most 2,000 moments, keeping the highs.
  Forecast forecast;
};

struct Report {
  std::string recording;
  std::string command;
  std::string directory;
  int64_t started_unix_ns = 0;
  double seconds = 0;
  uint64_t sample_bytes = 0;
  bool is_damaged = false;
  bool is_partial = false;  // Part of the run was not recorded, or its blocks were not sampled.

  Diagnosis diagnosis;
  std::string why_inconclusive;
  EpochSource epoch_source = EpochSource::kTime;
  std::optional<Balance> opening;  // At the start of the first epoch.
  std::vector<Epoch> epochs;
  std::optional<Balance> peak;  // The highest of the whole run, which may lie before the first epoch.
  std::optional<int64_t> peak_epoch;
  std::optional<Balance> last;  // The latest reading of the ledgers.
  Ending ending;
  Forecast forecast;  // Of the host that would reach its limit first.
  std::vector<Rank> ranks;
  std::vector<Host> hosts;  // The one whose epochs lead comes first.
  std::vector<std::string> notices;

  std::vector<Process> processes;
  std::vector<Group> groups;
  std::vector<Stack> stacks;
  std::vector<Frame> frames;
  std::vector<std::string> paths;
};

}  // namespace memcreep
