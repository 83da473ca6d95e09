// Has a process's heap looked at once it has a suspect. A short-lived child does the work, at low priority, and is the
// first that the kernel kills. So neither its memory nor a fault in it can hurt the collector or the job.
#pragma once

#include "core/collect/look_schedule.h"
#include "core/collect/process_tree.h"

namespace memcreep {

class HolderHelper {
 public:
  HolderHelper(const Kernel& kernel, ProcessTree& tree, std::filesystem::path ledgers)
      : kernel_(kernel), tree_(tree), ledgers_(std::move(ledgers)) {}

  // Call after a reading of the ledgers. `available_bytes` is what is left under the job's limit.
  void Review(Duration age, uint64_t available_bytes, journal::Record& record);

  // Adds the answers that have come to `record`.
  void Poll(Duration age, journal::Record& record);
  void Stop(Duration age, journal::Record& record);

  // What the reviews have shown.
  bool IsImporting() const { return kernel_.Now() < imported_at_ + 500ms; }
  bool IsClearOfSuspects() const { return has_seen_python_ && !has_had_suspect_; }

 private:
  Member* MostWorthALook(Duration age);
  void Start(Member& member, Duration age, uint64_t room_bytes);
  journal::HeapLook::Outcome Look(Member& member, Duration age, uint64_t room_bytes) const;
  void TakeAnswers(journal::Record& record);
  void Reap(Duration age, int options, journal::Record& record);

  const Kernel& kernel_;
  ProcessTree& tree_;
  std::filesystem::path ledgers_;
  LookSchedule schedule_;
  UniqueFd answers_;  // A socket to the child, with one answer to each message.
  pid_t child_ = 0;
  uint64_t subject_ = 0;
  bool has_told_ = false, has_held_back_ = false;
  bool has_seen_python_ = false, has_had_suspect_ = false;
  Instant imported_at_;
};

}  // namespace memcreep
