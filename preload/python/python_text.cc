#include "preload/python/python_text.h"

#include "preload/os/os.h"
#include "preload/python/python_frames.h"
#include "preload/python/python_layout.h"

namespace memcreep::shim {
namespace {

constexpr uint8_t kIsCompact = 0x20, kIsAscii = 0x40;
constexpr uint64_t kIsStringType = uint64_t{1} << 28;

Characters CharactersAt(uintptr_t data, uintptr_t string, uint8_t state) {
  return {data, os::Load<size_t>(string + kStringLength), static_cast<size_t>((state >> 2) & 7),
          (state & kIsAscii) != 0};
}

}  // namespace

Characters CharactersOf(uintptr_t string) {
  const auto state = os::Load<uint8_t>(string + kStringState);
  if ((state & kIsCompact) == 0) return {};
  const PythonLayout& layout = KnownPythonLayout();
  return CharactersAt(string + ((state & kIsAscii) != 0 ? layout.ascii_text : layout.compact_text), string, state);
}

Characters CharactersOfObject(uintptr_t object) {
  if ((os::Load<uint64_t>(os::Load<uintptr_t>(object + kObjectType) + kTypeFlags) & kIsStringType) == 0) return {};
  const auto state = os::Load<uint8_t>(object + kStringState);
  if ((state & kIsCompact) != 0) return CharactersOf(object);
  const auto data = os::Load<uintptr_t>(object + KnownPythonLayout().compact_text);
  return data != 0 ? CharactersAt(data, object, state) : Characters{};
}

bool HasType(uintptr_t object, std::string_view name) {
  return object != 0 && os::Load<const char*>(os::Load<uintptr_t>(object + kObjectType) + kTypeName) == name;
}

std::optional<int> DescriptorOfTextFile(uintptr_t file) {
  file = os::Load<uintptr_t>(file + kTextFileBuffer);
  if (HasType(file, "_io.BufferedWriter") || HasType(file, "_io.BufferedRandom"))
    file = os::Load<uintptr_t>(file + kBufferedFileRaw);
  const int fd = HasType(file, "_io.FileIO") ? os::Load<int>(file + kRawFileDescriptor) : -1;
  return fd >= 0 ? std::optional(fd) : std::nullopt;
}

}  // namespace memcreep::shim
