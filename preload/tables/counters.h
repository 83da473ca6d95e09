// Per-thread buffers of counts. A buffer is the set of Counter entries that name one thread slot as their owner.
//
// Invariants and ordering:
// - A slot has one running thread at a time. It is claimed with an acquiring CAS from 0 and given up with a release,
//   so a thread that reuses a buffer sees all its counts.
// - Only that thread writes the buffer, and never from a signal handler that interrupted the shim. So a count is
//   raised with a load and a store, and no locked instruction.
// - Counts are released. Whoever scans the entries loads a count first, and then knows that the stack is written.
// - Entries are never taken back, and many threads on many stacks would use them all up. So past a quarter of them, a
//   thread that has no entry of its own for a stack uses one that all threads share, with atomic additions.
#pragma once

#include "preload/os/intern_index.h"
#include "preload/tables/ledger_file.h"

namespace memcreep::shim {

struct Amount {
  uint64_t bytes;
  uint64_t blocks;  // In units of 1 / ledger::kOneBlock.
};

class Counters {
 public:
  explicit Counters(LedgerFile& file) : file_(file) {}

  std::optional<uint32_t> ClaimSlot(uint32_t holders);
  void ReleaseSlot(uint32_t slot, ledger::Thread::Holder holder) {
    thread(slot).holders.fetch_and(~holder, std::memory_order_acq_rel);
  }
  ledger::Thread& thread(uint32_t slot) const { return file_.At<ledger::Thread>(ledger::kThreads, slot); }
  uint32_t slots() const;

  void Count(uint32_t slot, ledger::StackId stack, ledger::Kind kind, Amount amount, bool freed);

 private:
  static constexpr uint32_t kEveryThread = UINT32_MAX;

  ledger::Counter* Find(uint32_t owner, ledger::StackId stack, ledger::Kind kind);

  LedgerFile& file_;
  InternIndex<1 << 14> index_;
};

}  // namespace memcreep::shim
