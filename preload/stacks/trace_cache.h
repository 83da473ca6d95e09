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
  // `key` is a hash that includes `sp`, where the walk starts. The stack is readable within `bounds`.
  // Returns how many frames were found, or 0.
  size_t Find(uint64_t key, uintptr_t sp, StackBounds bounds, std::span<NativeFrame> frames) {
    for (size_t way = 0; way < kWays; ++way) {
      Trace& trace = traces_[(key + way) % traces_.size()];
      if (Load(trace.key) != key) continue;
      if (const size_t count = Replay(trace, key, sp, bounds, frames)) return count;
    }
    return 0;
  }

  // `sp` is the first frame's stack pointer.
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
      if constexpr (!arch::kIsReturnDepthFixed) {
        const uint32_t depth = frames[i].return_depth;
        if (depth == 0 || depth > UINT16_MAX) return;
        std::atomic_ref(trace->return_depths[i]).store(depth, std::memory_order_relaxed);
        sum = 31 * sum + depth;
      }
      sp = frames[i].stack_end;
    }
    Store(trace->count_and_sum, sum << 8 | frames.size());
    Store(trace->key, key);
  }

 private:
  static constexpr size_t kMostFrames = 126;
  static constexpr size_t kWays = 4;
  static constexpr int kAddressBits = arch::kCodeAddressBits;
  static constexpr int kWordBits = 63 - kAddressBits;

  struct alignas(64) Trace {
    uint64_t key, count_and_sum;
    std::array<uint64_t, kMostFrames> frames;
    std::array<uint16_t, arch::kIsReturnDepthFixed ? 0 : kMostFrames> return_depths;
  };

  static uint64_t Load(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); }
  static void Store(uint64_t& word, uint64_t value) { std::atomic_ref(word).store(value, std::memory_order_relaxed); }

  static size_t Replay(Trace& trace, uint64_t sum, uintptr_t sp, StackBounds bounds, std::span<NativeFrame> frames) {
    const uint64_t count_and_sum = Load(trace.count_and_sum);
    const size_t count = count_and_sum & 0xff;
    if (count > std::min(kMostFrames, frames.size())) return 0;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t packed = Load(trace.frames[i]);
      const uintptr_t address = packed & ((uint64_t{1} << kAddressBits) - 1);
      uint32_t depth = 1;
      sum = 31 * sum + packed;
      if constexpr (!arch::kIsReturnDepthFixed) {
        depth = std::atomic_ref(trace.return_depths[i]).load(std::memory_order_relaxed);
        sum = 31 * sum + depth;
        if (depth == 0 || sp - bounds.bottom < uintptr_t{8} * depth) return 0;
      }
      if (sp > bounds.top || arch::WithoutSignature(os::Load<uintptr_t>(sp - uintptr_t{8} * depth)) != address + 1)
        return 0;
      const uint64_t words = packed << 1 >> (kAddressBits + 1);
      sp += 8 * words;
      frames[i] = {address, words == 0 ? 0 : sp, packed >> 63 != 0, depth};
    }
    return sum << 8 == count_and_sum - count ? count : 0;
  }

  // Must start in zeroed memory.
  std::array<Trace, 512> traces_;
  uint32_t puts_;
};

}  // namespace memcreep::shim
