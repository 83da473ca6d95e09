// The writing side of a ledger's file: creating it, and getting disk behind its sections before they are touched.
#pragma once

#include <optional>

#include "core/ledger/layout.h"
#include "core/ledger/text.h"

namespace memcreep::shim {

class LedgerFile {
 public:
  // Creates, locks and maps the file, and keeps no descriptor. On most file systems the mapping holds the lock, which
  // tells a reader in another container that the process lives. Returns 0 or an errno.
  int Create(std::string_view directory, uint64_t nonce);

  const char* path() const { return path_.c_str(); }
  ledger::Header& header() const { return *reinterpret_cast<ledger::Header*>(base_); }

  template <typename Entry>
  Entry& At(ledger::Section section, size_t index) const {
    return reinterpret_cast<Entry*>(base_ + ledger::kSectionOffsets[section])[index];
  }

  // Makes the first `entries` of a section safe to touch. Lock-free: `committed` only rises, and is released only
  // after everything below it has been backed. Two threads may back the same pages, which is harmless.
  bool Commit(ledger::Section section, size_t entries) {
    const size_t bytes = entries * ledger::kShapes[section].entry_bytes;
    return bytes <= header().committed[section].load(std::memory_order_acquire) || Grow(section, bytes);
  }

  // Hands out `count` fresh entries, and returns the first one's index.
  std::optional<uint32_t> Append(ledger::Section section, size_t count = 1);

  // Gives back the address space of all but a sixteenth of each section, or what is in use if that is more.
  void Shrink();

  // In a forked child, which does not inherit the file: puts zeroes in its place.
  void StandIn() const;

  void Note(ledger::Trouble trouble) const { header().troubles.fetch_or(trouble, std::memory_order_relaxed); }

 private:
  bool Grow(ledger::Section section, size_t bytes);
  bool GrowWithin(ledger::Section section, size_t bytes, size_t room);
  int Back(size_t offset, size_t bytes) const;

  std::byte* base_ = nullptr;
  // Sequentially consistent, so that either Shrink waits for a Grow, or that Grow sees the smaller room.
  std::atomic<uint32_t> growing_ = 0;
  std::atomic<bool> shrunk_ = false;
  std::atomic<uint64_t> retry_ns_ = 0;  // When to try a full disk again.
  ledger::Path path_;
};

}  // namespace memcreep::shim
