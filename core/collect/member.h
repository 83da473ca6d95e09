// What the collector keeps about one process of the job.
#pragma once

#include "core/collect/proc.h"
#include "core/collect/thread_watch.h"
#include "core/recording/mapped_ledger.h"

namespace memcreep {

// The ledger of one image. A process has several in turn if it calls exec.
struct Image {
  Image(std::string file, std::unique_ptr<MappedLedger> ledger, Interner& interner)
      : name(std::move(file)), mapped(std::move(ledger)), fold(mapped->view(), interner) {}

  ledger::Header& header() const { return fold.view().header(); }

  std::string name;
  std::unique_ptr<MappedLedger> mapped;
  LedgerFold fold;
  uint64_t next_mark = 0;
  uint64_t next_segment = 0;
  bool ended = false;
  bool is_unlocked = false;
  bool is_outlived = false;  // Its process was still there a reading after that, with no later ledger.
};

struct Member {
  LedgerFold* ledger() const { return images.empty() ? nullptr : &images.back()->fold; }

  journal::Process process;
  std::string journaled_process;  // As last written. Empty for a process that has not been worth mentioning.
  UniqueFd directory;             // /proc/PID, which stays this process's even if the pid is reused.
  UniqueFd pidfd;
  std::vector<std::unique_ptr<Image>> images;  // Oldest first.
  std::optional<proc::Status> status;
  uint64_t spike_kib = 0;
  Holdings journaled_holdings;
  ThreadWatch threads;
  bool ended = false;
  bool noteworthy = false;
};

}  // namespace memcreep
