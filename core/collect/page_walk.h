// The costly reading of one process: lays its ledger over the kernel's list of its pages.
#pragma once

#include "core/collect/shared_memory.h"
#include "core/kernel/address_space.h"

namespace memcreep {

struct WalkResult {
  journal::Walk walk;
  Holdings holdings;
  bool maps_others_memory = false;
};

struct WalkSubject {
  SharedMemory::Visitor visitor;
  LedgerFold* ledger;         // Null if it has none.
  LedgerFold* parent_ledger;  // Set for a forked process whose parent runs.
  bool shares_with_parent;
};

class PageWalker {
 public:
  PageWalker(const Kernel& kernel, Interner& interner, SharedMemory& shared)
      : kernel_(kernel), interner_(interner), shared_(shared) {}

  // Call once, and then Walk for each process.
  void Begin() { pinned_.clear(); }
  WalkResult Walk(const WalkSubject& subject, const AddressSpace& space);

 private:
  void MeasureFiles(const WalkSubject& subject, const AddressSpace& space, WalkResult& result);
  bool IsOfDevice(const proc::Area& area, const std::string& root) const;
  uint64_t ImageBytes(const proc::Area& first, const std::string& root);

  const Kernel& kernel_;
  Interner& interner_;
  SharedMemory& shared_;
  absl::flat_hash_set<std::tuple<uint64_t, uint64_t, uint64_t>> pinned_;  // Device, inode and offset.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> image_bytes_;
};

}  // namespace memcreep
