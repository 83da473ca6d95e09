// Tells what a job's imports made, and when they were over.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "core/books/story.h"

namespace memcreep {

class StartUp {
 public:
  StartUp(const Story& story, StackCatalog& catalog);

  // The last reading of start-up, in seconds.
  double end_seconds() const { return end_seconds_; }

  // Whether an import that has finished made it, whenever that ran.
  bool IsImport(StackIndex stack) const;

 private:
  const Catalog& catalog_;
  absl::flat_hash_set<std::string> unfinished_;  // The files of modules in whose import the job does its work.
  double end_seconds_ = 0;
};

}  // namespace memcreep
