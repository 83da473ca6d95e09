// Remembers whole native stacks. A training step reaches the same allocations by the same calls, but the arithmetic in
// between empties the processor's caches, so that stepping through 70 rules costs 70 misses, one after another.
//
// A trace lists where on the stack each return address lies. If all of them are still there, it is this stack: each
// one's place follows from the one before. The check reads a few adjacent cache lines and the stack itself.
//
// Lock-free, with relaxed loads and stores. Racing writers can leave a mix of two traces, which the checksum refuses.
#pragma once

#include <array>
#include <atomic>

#include "core/ledger/text.h"
#include "preload/os/os.h"
#include "preload/stacks/unwinder.h"

namespace memcreep::shim {

class TraceCache {
 public:
  // `key` is a hash that includes `sp`, where the walk starts. The stack from there up to `top` is readable.
  // Returns how many frames were found, or 0.
  size_t Find(uint64_t key, uintptr_t sp, uintptr_t top, std::span<NativeFrame> frames) {
    for (size_t way = 0; way < kWays; ++way) {
      Trace& trace = traces_[(key + way) % traces_.size()];
      if (Load(trace.key) != key) continue;
      if (const size_t count = Replay(trace, key, sp, top, frames)) return count;
    }
    return 0;
  }

  // The first frame's return address lies just below `sp`.
  void Put(uint64_t key, uintptr_t sp, std::span<const NativeFrame> frames) {
    if (frames.empty() || frames.size() > kMostFrames) return;
    Trace* trace =
        &traces_[(key + std::atomic_ref(puts_).fetch_add(1, std::memory_order_relaxed) % kWays) % traces_.size()];
    for (size_t way = kWays; way-- > 0;) {
      if (Trace& other = traces_[(key + way) % traces_.size()]; Load(other.key) == 0) trace = &other;
    }
    Store(trace->key, 0);
    uint64_t sum = key;
    for (size_t i = 0; i < frames.size(); ++i) {
      // The outermost frame has no end.
      const uint64_t words = frames[i].stack_end == 0 ? 0 : (frames[i].stack_end - sp) / 8;
      if (words >> kWordBits != 0 || frames[i].address >> kAddressBits != 0) return;
      const uint64_t packed = frames[i].address | words << kAddressBits | uint64_t{frames[i].in_python_eval} << 63;
      Store(trace->frames[i], packed);
      sum = 31 * sum + packed;
      sp = frames[i].stack_end;
    }
    Store(trace->count_and_sum, sum << 8 | frames.size());
    Store(trace->key, key);
  }

 private:
  static constexpr size_t kMostFrames = 126;
  static constexpr size_t kWays = 4;
  static constexpr int kAddressBits = arch::kCodeAddressBits;
  static constexpr int kWordBits = 16;

  struct Trace {
    uint64_t key, count_and_sum;
    std::array<uint64_t, kMostFrames> frames;
  };

  static uint64_t Load(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); }
  static void Store(uint64_t& word, uint64_t value) { std::atomic_ref(word).store(value, std::memory_order_relaxed); }

  static size_t Replay(Trace& trace, uint64_t sum, uintptr_t sp, uintptr_t top, std::span<NativeFrame> frames) {
    const uint64_t count_and_sum = Load(trace.count_and_sum);
    const size_t count = count_and_sum & 0xff;
    if (count > std::min(kMostFrames, frames.size())) return 0;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t packed = Load(trace.frames[i]);
      const uintptr_t address = packed & ((uint64_t{1} << kAddressBits) - 1);
      if (sp > top || os::Load<uintptr_t>(arch::ReturnAddressSlot(sp)) != address + 1) return 0;
      const uint64_t words = packed << 1 >> (kAddressBits + 1);
      sp += 8 * words;
      frames[i] = {address, words == 0 ? 0 : sp, packed >> 63 != 0};
      sum = 31 * sum + packed;
    }
    return sum << 8 == count_and_sum - count ? count : 0;
  }

  // Must start in zeroed memory.
  alignas(64) std::array<Trace, 512> traces_;
  uint32_t puts_;
};

}  // namespace memcreep::shim
