// The live samples by address, for the whole process, since one thread frees what another allocated.
//
// An address hashes to one bucket in each level and lies in the first that had room, so there is no probing, no
// tombstone and no rehashing. A level is opened when a bucket is full in all those before it.
//
// Invariants and ordering:
// - A slot's address goes 0 -> kSlotBeingWritten (CAS, acquire) -> the address (release) -> 0 (release). Its Sample is
//   written only in the middle state, behind a release fence, so the collector can tell a torn copy by loading the
//   address again. In the job it is read only by whoever owns the block.
//   The exception is Restack, whose CAS on the stack alone can lose a race with the block's end. The slot's next sample
//   could then get the new stack, but only if it too had the old one.
// - An address is inserted after the allocator returns it and removed before the allocator gets it back. So no two
//   threads work on one address at once, and the allocator orders one owner's removal before the next one's insertion.
// - Addresses are kept without their tags, since the collector looks them up in the kernel's tables.
#pragma once

#include <optional>

#include "preload/tables/free_filter.h"
#include "preload/tables/ledger_file.h"

namespace memcreep::shim {

class LiveTable {
 public:
  LiveTable(LedgerFile& file, FreeFilter& filter) : file_(file), filter_(filter) {}

  // Returns false when the table or the disk is full.
  bool Insert(uintptr_t address, const ledger::Sample& sample);
  std::optional<ledger::Sample> Remove(uintptr_t address);

  // Gives a block that any thread may own the stack `to`, if it is live and has `from`.
  std::optional<ledger::Sample> Restack(uintptr_t address, ledger::StackId from, ledger::StackId to);

 private:
  std::pair<ledger::Bucket*, size_t> Find(uintptr_t address) const;
  ledger::Bucket& BucketOf(uintptr_t address, size_t level) const;

  LedgerFile& file_;
  FreeFilter& filter_;
};

}  // namespace memcreep::shim
