// Finds the loaded module that holds an address, without the loader's lock: dl_iterate_phdr would deadlock against
// dlopen, and after a fork.
#pragma once

#include <elf.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "core/ledger/text.h"

namespace memcreep::shim {

struct Module {
  uintptr_t begin = 0, end = 0;
  uintptr_t bias = 0;
  uintptr_t eh_frame_header = 0;
  const char* name = "";  // As the loader has it: empty for the executable, and possibly relative.

  bool Holds(uintptr_t address) const { return address - begin < end - begin; }
};

// Call once, where dlsym is safe.
void PrepareModules();

std::optional<Module> FindModule(uintptr_t address);
std::optional<Module> FindModuleInLinkMap(uintptr_t address);  // What FindModule does before glibc 2.35.

template <typename Function>
Module ModuleOf(Function* function) {
  return FindModule(reinterpret_cast<uintptr_t>(function)).value_or(Module{});
}

// Makes the loader pass over the shim's exports that start with one of `prefixes`.
void WithdrawOwnSymbols(std::initializer_list<std::string_view> prefixes);

// Stores to one of the module's pointers, which the loader may have made read-only.
bool ReplacePointer(const Module& module, uintptr_t address, uintptr_t value);

class LoadedSegments {
 public:
  explicit LoadedSegments(const Module& module);

  bool CanRead(uintptr_t address, size_t bytes) const;

  // Where the initialised data begins and ends, without what the loader has made read-only.
  std::pair<uintptr_t, uintptr_t> WritableData() const;

 private:
  std::span<const Elf64_Phdr> segments_;
  uintptr_t bias_;
};

void AppendPath(const Module& module, ledger::Path& path);
ledger::Text<96> BuildId(const Module& module);

}  // namespace memcreep::shim
