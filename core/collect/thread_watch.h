// How much one process's threads have run, and waited for a CPU, from /proc/PID/task/TID/schedstat.
#pragma once

#include "core/kernel/kernel.h"
#include "core/recording/ledger_fold.h"

namespace memcreep {

class ThreadWatch {
 public:
  // Adds the activity since the last call, unless that was too recent to tell anything.
  void Read(const Kernel& kernel, const std::string& process, LedgerFold* ledger, Instant time,
            journal::Detail& detail);

 private:
  struct Times {
    uint64_t running_ns = 0, waiting_ns = 0;
  };

  absl::flat_hash_map<uint32_t, Times> before_;
  Instant read_;
};

}  // namespace memcreep
