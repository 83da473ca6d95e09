// Reads strings and text files that the calling thread has a reference to.
#pragma once

#include <cstring>
#include <optional>

#include "core/ledger/text.h"
#include "preload/os/os.h"
#include "preload/python/python_frames.h"
#include "preload/python/python_layout.h"

namespace memcreep::shim {

// `offset` is one of the constants of python_layout.h.
template <typename Value>
Value FieldOf(uintptr_t object, uint16_t offset) {
  return os::Load<Value>(object + KnownPythonLayout().longer_header + offset);
}

struct Characters {
  uintptr_t data = 0;
  size_t count = 0, width = 1;
  bool is_ascii = true;

  uint32_t operator[](size_t index) const {
    uint32_t point = 0;
    std::memcpy(&point, reinterpret_cast<const void*>(data + index * width), width);
    return point;
  }
  // Empty unless it is all ASCII.
  std::string_view ascii() const { return {reinterpret_cast<const char*>(data), is_ascii ? count : 0}; }
};

constexpr size_t Utf8Bytes(uint32_t point) { return point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4; }

// The characters of a str. Empty for a subclass's instance, whose characters lie elsewhere.
Characters CharactersOf(uintptr_t string);

// The same for any object, and for a subclass too, as loguru's messages are. The caller is in a call from Python.
Characters CharactersOfObject(uintptr_t object);

// The descriptor beneath a TextIOWrapper, unless it writes to something else, such as memory or gzip. Likewise.
std::optional<int> DescriptorOfTextFile(uintptr_t file);

bool HasType(uintptr_t object, std::string_view name);

}  // namespace memcreep::shim
