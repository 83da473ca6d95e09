// Keeps track of which processes belong to the job: those with a ledger, those that `run` started, and descendants.
#pragma once

#include <list>

#include "core/collect/member.h"

namespace memcreep {

class ProcessTree {
 public:
  ProcessTree(std::filesystem::path ledgers, std::string host_key, Interner& interner);

  // Finds new processes and ledgers, reads every status, and flags what has ended. Searching /proc for processes
  // that have no ledger is done once a second, unless `thorough`.
  void Refresh(int64_t now_ns, bool thorough = false);

  // Deletes the ledgers and forgets the members that have ended. Call once they are in the journal.
  void Sweep();

  std::list<Member>& members() { return members_; }  // Parents before their children.
  Member* Find(uint64_t id);

  // No process is left, and no `run` is waiting for one.
  bool IsOver() const { return members_.empty() && !held_; }

 private:
  void ScanLedgers(int64_t now_ns);
  void Attach(std::unique_ptr<Image> image, int64_t now_ns);
  void ScanForDescendants(int64_t now_ns);
  Member* Adopt(uint32_t pid, int64_t now_ns);
  void ReadStatus(Member& member, int64_t now_ns);
  Member* WithPid(uint32_t pid);

  std::filesystem::path ledgers_;
  std::string host_key_;
  Interner& interner_;
  std::list<Member> members_;
  absl::flat_hash_set<std::string> known_files_;
  absl::flat_hash_set<uint32_t> strangers_;
  std::string newest_pid_;
  bool held_ = false;
  int64_t searched_ns_ = 0;
};

}  // namespace memcreep
