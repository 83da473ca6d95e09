// The costly reading of one process: lays its ledger over the kernel's list of its pages.
#pragma once

#include "core/collect/address_space.h"
#include "core/collect/shared_memory.h"

namespace memcreep {

struct WalkResult {
  journal::Walk walk;
  Holdings holdings;
};

struct WalkSubject {
  uint64_t process;
  LedgerFold* ledger;         // Null if it has none.
  LedgerFold* parent_ledger;  // Set for a forked process whose parent runs.
  bool shares_with_parent;
};

class PageWalker {
 public:
  PageWalker(Interner& interner, SharedMemory& shared) : interner_(interner), shared_(shared) {}

  WalkResult Walk(const WalkSubject& subject, const AddressSpace& space);

 private:
  void MeasureFiles(const WalkSubject& subject, const AddressSpace& space, WalkResult& result);
  uint64_t ImageBytes(const proc::Area& first);

  Interner& interner_;
  SharedMemory& shared_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> image_bytes_;
};

}  // namespace memcreep
