// A ledger's file, opened from outside its process.
#pragma once

#include <memory>

#include "core/base/system.h"
#include "core/ledger/view.h"

namespace memcreep {

class MappedLedger {
 public:
  // Returns null unless the file is a ledger whose header is complete.
  static std::unique_ptr<MappedLedger> Open(const std::filesystem::path& path, bool writable);
  ~MappedLedger();
  MappedLedger(const MappedLedger&) = delete;
  MappedLedger& operator=(const MappedLedger&) = delete;

  ledger::View view() const { return ledger::View(bytes_); }

  // Whether the image that writes it still runs.
  bool IsLive() const;

 private:
  MappedLedger(UniqueFd fd, std::span<std::byte> bytes) : fd_(std::move(fd)), bytes_(bytes) {}

  UniqueFd fd_;
  std::span<std::byte> bytes_;
};

}  // namespace memcreep
