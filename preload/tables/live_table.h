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
// - The filter counts an address from before malloc returns until free is called, so the job's own ordering makes a
//   relaxed load enough. A count that reaches the top stays there, which costs time and never a sample.
#pragma once

#include <optional>

#include "preload/arch/arch.h"
#include "preload/tables/ledger_file.h"

namespace memcreep::shim {

// Lets `free` rule out nearly every address with one load. One byte covers 256 bytes, so that one cache line of it
// serves 16 KiB of the heap: the load's misses were the shim's largest cost in a training loop. Its pages are touched
// only where there are samples, so it takes a 256th of the heap, and 4 MiB at most.
//
// A byte has a count of its samples in three bits, and their fingerprints, xor'ed, in the other five. So a lone sample
// turns away a block that only shares its byte, without a search of the table.
class FreeFilter {
 public:
  bool MayHold(uintptr_t address) const { return Load(address) != 0; }

  bool Confirms(uintptr_t address) const {
    const uint8_t seen = Load(address);
    return seen >= 2 * kOne || seen == (kOne | Fingerprint(address));
  }

  void Change(uintptr_t address, int step) {
    const std::atomic_ref byte(bytes_[Index(address)]);
    uint8_t seen = byte.load(std::memory_order_relaxed);
    while (seen < kStuck &&
           !byte.compare_exchange_weak(seen, (seen + step * kOne) ^ Fingerprint(address), std::memory_order_relaxed)) {
    }
  }

 private:
  static constexpr size_t kBytes = 1 << 22;
  static constexpr int kOne = 1 << 5, kStuck = 7 * kOne;
  static size_t Index(uintptr_t address) { return (static_cast<uint32_t>(address) >> 8) % kBytes; }
  static uint8_t Fingerprint(uintptr_t address) { return arch::WithoutTag(address) * 0x9e37'79b9'7f4a'7c15 >> 59; }
  uint8_t Load(uintptr_t address) const {
    return std::atomic_ref(bytes_[Index(address)]).load(std::memory_order_relaxed);
  }

  mutable std::array<uint8_t, kBytes> bytes_;  // Compilers would initialise atomics one by one.
};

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
