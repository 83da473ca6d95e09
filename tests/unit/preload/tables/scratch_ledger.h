#pragma once

#include <sys/mman.h>

#include <catch2/catch.hpp>
#include <filesystem>

#include "core/ledger/view.h"
#include "preload/tables/ledger_file.h"

// A real ledger, whose file is gone as soon as it is mapped.
struct ScratchLedger {
  ScratchLedger() {
    REQUIRE(file.Create(std::filesystem::temp_directory_path().string(), 1) == 0);
    std::filesystem::remove(file.path());
  }
  ~ScratchLedger() { munmap(&file.header(), memcreep::ledger::kFileBytes); }

  memcreep::ledger::View view() const {
    return memcreep::ledger::View({reinterpret_cast<std::byte*>(&file.header()), memcreep::ledger::kFileBytes});
  }

  memcreep::shim::LedgerFile file;
};

// The shim's tables start in fresh pages, which are zero.
template <typename T>
class Zeroed {
 public:
  template <typename... Arguments>
  explicit Zeroed(Arguments&... arguments)
      : object_(new (mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
                    T(arguments...)) {}
  ~Zeroed() { munmap(object_, sizeof(T)); }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }

 private:
  T* object_;
};
