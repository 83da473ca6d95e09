// Finds the Python line behind blocks that a library's own threads allocate. Arrow and Polars do their work on a pool,
// while the Python thread that asked for it waits.
//
// That thread's frames cannot be read safely from another. But the first Python object that it makes on its return,
// the result, is made inside the library and on the same line. So such samples wait here, and the next Python thread to
// allocate from inside the library's package puts its own stack under theirs.
//
// Invariants: sample i lies at i modulo the capacity. `added` only rises, and `settled` follows it. Both, and the ring,
// change only under `lock`; `added` is also read without it, as a hint.
#pragma once

#include "preload/os/bounded_lock.h"
#include "preload/stacks/stack_table.h"

namespace memcreep::shim {

struct Session;

struct PoolSamples {
  struct Waiting {
    uintptr_t address;
    ledger::StackId stack;
    const char* package;
  };

  BoundedLock lock;
  std::atomic<uint64_t> added;
  uint64_t settled;
  std::array<Waiting, 1 << 14> ring;  // Must start in zeroed memory.
};

// What the hook on Python's allocator forwards to: pymalloc, but for a moment after an alert. So its fast path has
// nothing to test.
struct PythonMalloc {
  using Function = void* (*)(void* context, size_t size);
  void Aim(Function function) { std::atomic_ref(next).store(function, std::memory_order_relaxed); }
  void Alert() { Aim(after_alert); }

  Function next;         // Read with a plain load, which the compiler folds into the jump. Either value will do.
  Function after_alert;  // It calls ClaimPoolSamples.
};
[[gnu::visibility("hidden")]] extern constinit PythonMalloc python_malloc;

// The caller is on a side stack. `package` must last.
void AwaitPythonCaller(Session& session, uintptr_t address, ledger::StackId stack, const char* package);

// Call before a Python allocation. Returns false if samples are left waiting for another thread.
bool ClaimPoolSamples();

}  // namespace memcreep::shim
