// Answers the processes that ask about a library's allocator. See ledger::LibraryQuestion.
#pragma once

#include "core/collect/process_tree.h"
#include "core/symbolize/bundled_allocator.h"

namespace memcreep {

class LibraryDesk {
 public:
  explicit LibraryDesk(const Kernel& kernel) : kernel_(kernel) {}

  void Serve(ProcessTree& tree);

 private:
  const Kernel& kernel_;
  absl::flat_hash_map<FileId, std::optional<BundledAllocator>> answers_;  // Every worker asks the same.
};

}  // namespace memcreep
