// Steps through a host's readings, keeping the books of the processes that are alive.
#pragma once

#include <map>

#include "core/books/process_books.h"
#include "core/books/roles.h"

namespace memcreep {

class Replay {
 public:
  Replay(const HostRecording& host, const Roles& roles) : host_(host), roles_(roles), processes_(roles.processes) {}

  // Readings must come in order.
  void Apply(const journal::Reading& reading);

  Moment Now() const;
  Balance Itemize(StackCatalog& catalog) const;

  // Those of the roles, with the most that each has held so far.
  const std::vector<Process>& processes() const { return processes_; }

  // The last reading walked every process.
  bool is_measured() const { return is_measured_; }

 private:
  struct Live {
    ProcessBooks books;
    const journal::Process* process;
    Process* entry;
    const journal::Reading* seen_in = nullptr;
    bool was_walked = false;
    bool is_present = false, was_present_at_tick = false;
  };

  void SettleFamilies();

  const HostRecording& host_;
  const Roles& roles_;
  std::vector<Process> processes_;
  std::map<uint64_t, Live> live_;
  bool is_measured_ = false;
};

}  // namespace memcreep
