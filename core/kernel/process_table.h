// Finds processes in /proc. A pid means something only in its namespace, and one process can have three: the one that
// it knows itself by, the one that the caller knows it by, and the name of its entry, if /proc was mounted further out.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "core/kernel/kernel.h"
#include "core/kernel/proc.h"
#include "core/ledger/layout.h"

namespace memcreep {

struct ProcessNames {
  uint64_t pid_namespace = 0;  // 0 if it is not known.
  uint32_t own_pid = 0;
  uint32_t pid = 0;    // In the caller's namespace. 0 if it has none there, or none is known.
  uint32_t entry = 0;  // Likewise, in /proc.
};

inline std::string ProcPath(uint32_t entry) { return "/proc/" + std::to_string(entry); }

// It remembers what it has searched, so make a new one for each look.
class ProcessTable {
 public:
  explicit ProcessTable(const Kernel& kernel) : kernel_(kernel) {}

  // False if there is no /proc, or it is that of a namespace which the caller is not in.
  bool IsReadable() { return Self().depth != 0; }

  ProcessNames OfEntry(uint32_t entry);
  ProcessNames OfPid(uint32_t pid);

  // The process that made a ledger, whose file is called `name`. Nothing if it is known to have gone. One that /proc
  // does not show comes with no entry, and with no pid either if it is in another namespace.
  std::optional<ProcessNames> OfLedger(const ledger::Header& header, std::string_view name);

  // Whether the process has the ledger mapped, and so has not called exec. Nothing if that cannot be read just now.
  std::optional<bool> Maps(const std::string& directory, const ledger::Header& header, std::string_view name) const;

 private:
  struct Caller {
    uint64_t pid_namespace;
    size_t depth;  // 1 if /proc is of its own namespace, and more if of an outer one.
  };

  const Caller& Self();
  uint64_t NamespaceOf(const std::string& directory);
  std::vector<uint32_t> EntriesWithOwnPid(uint64_t pid_namespace, uint32_t own_pid);

  const Kernel& kernel_;
  std::optional<Caller> self_;
  std::optional<uint64_t> proc_device_;
  absl::flat_hash_map<uint64_t, absl::flat_hash_map<uint32_t, std::vector<uint32_t>>> searched_;
};

}  // namespace memcreep
