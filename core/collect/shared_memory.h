// Measures the job's shared memory inode by inode. Pss misses a segment that nobody has mapped: one on its way
// between two processes, or one that was closed and never unlinked.
#pragma once

#include "core/collect/proc.h"
#include "core/recording/ledger_fold.h"

namespace memcreep {

class SharedMemory {
 public:
  // Whether files on this device are memory.
  bool IsMemoryDevice(uint64_t device) const { return devices_.contains(device); }

  // Remembers a named segment until it is unlinked.
  void NoteSegment(std::string_view path, uint64_t process, uint64_t stack);

  // A walk starts with Begin, then shows each process, oldest first. The first to map a segment is charged for it.
  void Begin();
  void AddMapping(uint64_t process, const proc::Area& area, uint64_t stack);
  void AddDescriptors(uint64_t process, int process_directory);

  // A segment whose process has ended is charged to the first of `holdings_by_process`.
  void Charge(const std::vector<std::pair<uint64_t, Holdings*>>& holdings_by_process);

  void ForgetUnlinked();

 private:
  struct Owner {
    uint64_t process = 0;
    uint64_t stack = 0;
  };
  struct Segment {
    Owner owner;
    bool mapped = false;
    uint64_t pss = 0;
    std::optional<uint64_t> allocated;
  };

  absl::flat_hash_set<uint64_t> devices_;
  int64_t devices_read_ns_ = 0;
  absl::flat_hash_map<std::string, Owner> named_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Segment> segments_;
  size_t named_after_sweep_ = 0;
};

}  // namespace memcreep
