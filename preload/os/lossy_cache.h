// A lock-free cache from 64-bit keys to non-zero 64-bit values, which may forget anything at any time.
//
// Invariant: a slot holds (key ^ value, value). Two racing writers can leave one word each, but that pair then names
// a key that nobody asks for. A value may point into the ledger, so it is released and acquired.
#pragma once

#include <array>
#include <atomic>

#include "core/ledger/text.h"

namespace memcreep::shim {

template <size_t kSets>
class LossyCache {
 public:
  // `key` must be a hash. Returns 0 for a miss.
  uint64_t Find(uint64_t key) {
    for (Slot& slot : sets_[key % kSets]) {
      const uint64_t value = std::atomic_ref(slot.value).load(std::memory_order_acquire);
      if ((std::atomic_ref(slot.check).load(std::memory_order_relaxed) ^ value) == key) return value;
    }
    return 0;
  }

  void Put(uint64_t key, uint64_t value) {
    Set& set = sets_[key % kSets];
    Slot* victim = &set[std::atomic_ref(puts_).fetch_add(1, std::memory_order_relaxed) % set.size()];
    for (Slot& slot : set) {
      if (std::atomic_ref(slot.value).load(std::memory_order_relaxed) == 0) {
        victim = &slot;
        break;
      }
    }
    std::atomic_ref(victim->check).store(key ^ value, std::memory_order_relaxed);
    std::atomic_ref(victim->value).store(value, std::memory_order_release);
  }

 private:
  struct Slot {
    uint64_t check, value;
  };
  using Set = std::array<Slot, 4>;

  // Must start in zeroed memory, like InternIndex.
  alignas(64) std::array<Set, kSets> sets_;
  uint32_t puts_;
};

}  // namespace memcreep::shim
