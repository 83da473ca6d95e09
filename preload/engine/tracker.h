// What the allocation hooks do. The two fast paths are here, and everything behind them is out of line.
#pragma once

#include "preload/engine/session.h"

namespace memcreep::shim {

// Counts `size` bytes off. If this returns true, the caller must call RecordBlock, even if the allocation fails.
[[gnu::always_inline]] inline bool IsDue(size_t size) {
  return __builtin_expect(arch::SubtractBorrows(self.gap.countdown, size), 0);
}

[[gnu::always_inline]] inline bool MayBeSampled(const void* block) {
  return __builtin_expect(process.filter.MayHold(reinterpret_cast<uintptr_t>(block)), 0);
}

// Returns `block`, which may be null.
void* RecordBlock(void* block, size_t size, ledger::Kind kind = ledger::Kind::kHeap);

// The same for a library's own allocator. `package` must last, and is as in ledger::LibraryQuestion.
void* RecordLibraryBlock(void* block, size_t size, const char* package);

// For what is left of a sample that ForgetBlock has just returned. It is not counted off, and stands for itself alone.
void RecordRemnant(void* block, size_t size, ledger::Kind kind);

std::optional<ledger::Sample> ForgetLikelySample(void* block);

// Call before the allocator gets the block back, or another thread could be given its address first.
[[gnu::always_inline]] inline std::optional<ledger::Sample> ForgetBlock(void* block) {
  return process.filter.Confirms(reinterpret_cast<uintptr_t>(block)) ? ForgetLikelySample(block) : std::nullopt;
}

// Undoes ForgetBlock after a failed realloc.
void RestoreBlock(void* block, const ledger::Sample& sample);

// For an allocating function that may itself call a hook. The block is counted here only if no hook counted it.
template <typename Allocate>
[[gnu::always_inline]] inline void* CountOnce(size_t size, ledger::Kind kind, Allocate allocate) {
  const uint64_t countdown = self.gap.countdown;
  const uint32_t records = self.records;
  void* block = allocate();
  const bool counted = self.gap.countdown != countdown || self.records != records;
  return !counted && IsDue(size) ? RecordBlock(block, size, kind) : block;
}

// See ledger::Thread::origin.
inline ledger::StackId OwnOrigin(Session& session) {
  return self.slot != 0 ? session.counters.thread(self.slot - 1).origin : 0;
}

inline Amount AmountOf(const ledger::Sample& sample) {
  return {sample.weight, sample.weight * ledger::kOneBlock / sample.size};
}

// Raises or lowers the calling thread's counts. The caller is Busy.
void Count(Session& session, ledger::StackId stack, ledger::Kind kind, Amount amount, bool freed);
void AddLiveBytes(Session& session, uint64_t bytes);

// Asks for a reading if this is a new peak. The caller is on a side stack.
void MarkPeak(Session& session);

// Call once. Arranges for a thread's slot to be given back when it ends.
void PrepareThreadSlots();
void AdoptSlot(uint32_t slot);

}  // namespace memcreep::shim
