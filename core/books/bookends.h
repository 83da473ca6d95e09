// Tells start-up and teardown from a job's work, by the stacks that allocate.
#pragma once

#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "core/books/story.h"

namespace memcreep {

class Bookends {
 public:
  Bookends(const Story& story, StackCatalog& catalog);

  // In seconds: the last reading of start-up, and the first in which the job is leaving a `with` block for good.
  double start_up_ends() const { return start_up_ends_; }
  double wind_down_begins() const { return wind_down_begins_; }

  // Whether an import that has finished made it, whenever that ran.
  bool IsImport(StackIndex stack) const;

 private:
  const Catalog& catalog_;
  absl::flat_hash_set<std::string> unfinished_;  // The files of modules in whose import the job does its work.
  double start_up_ends_ = 0, wind_down_begins_ = INFINITY;
};

}  // namespace memcreep
