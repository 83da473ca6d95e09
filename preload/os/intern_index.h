// A lock-free, insert-only hash index over entries that live in the ledger.
//
// Invariants: a chain only ever gains entries, at its head. An entry's key and `next` are written before the release
// that publishes it, and never after, so whoever acquires a head may read the whole chain with plain loads. Of two
// threads that add the same key, the loser sees the winner's entry when it rescans, and abandons its own.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace memcreep::shim {

template <size_t kBuckets>
class InternIndex {
 public:
  // Ids are not 0. `entry(id)` gives an entry, `matches(entry)` compares its key, and `make()` writes a new one and
  // returns its id, or 0 when there is no room.
  template <typename Entry, typename Matches, typename Make>
  uint32_t Intern(uint64_t hash, Entry entry, Matches matches, Make make) {
    const std::atomic_ref head(heads_[hash % kBuckets]);
    uint32_t first = head.load(std::memory_order_acquire);
    uint32_t searched = 0;
    uint32_t fresh = 0;
    do {
      // A chain ends early only in the child of a signal handler's fork, whose ledger has turned to zeroes.
      for (uint32_t id = first; id != searched && id != 0; id = entry(id).next) {
        if (matches(entry(id))) return id;
      }
      if (fresh == 0 && (fresh = make()) == 0) return 0;
      searched = entry(fresh).next = first;
    } while (!head.compare_exchange_strong(first, fresh, std::memory_order_acq_rel, std::memory_order_acquire));
    return fresh;
  }

 private:
  // Must start in zeroed memory. std::atomic would write those zeroes again, and make every page resident.
  std::array<uint32_t, kBuckets> heads_;
};

}  // namespace memcreep::shim
