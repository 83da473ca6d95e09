#include "preload/python/python_text.h"

namespace memcreep::shim {
namespace {

constexpr uint8_t kIsCompact = 0x20, kIsAscii = 0x40;
constexpr uint64_t kIsStringType = uint64_t{1} << 28;

uint8_t StateOf(uintptr_t string) {
  return static_cast<uint8_t>(FieldOf<uint16_t>(string, kStringState) >> KnownPythonLayout().text_shift);
}

Characters CharactersAt(uintptr_t data, uintptr_t string, uint8_t state) {
  return {data, FieldOf<size_t>(string, kStringLength), static_cast<size_t>((state >> 2) & 7), (state & kIsAscii) != 0};
}

}  // namespace

Characters CharactersOf(uintptr_t string) {
  const auto state = StateOf(string);
  if ((state & kIsCompact) == 0) return {};
  const PythonLayout& layout = KnownPythonLayout();
  return CharactersAt(string + ((state & kIsAscii) != 0 ? layout.ascii_text : layout.compact_text), string, state);
}

Characters CharactersOfObject(uintptr_t object) {
  if ((FieldOf<uint64_t>(FieldOf<uintptr_t>(object, kObjectType), kTypeFlags) & kIsStringType) == 0) return {};
  const auto state = StateOf(object);
  if ((state & kIsCompact) != 0) return CharactersOf(object);
  const auto data = os::Load<uintptr_t>(object + KnownPythonLayout().compact_text);
  return data != 0 ? CharactersAt(data, object, state) : Characters{};
}

bool HasType(uintptr_t object, std::string_view name) {
  // With no GIL, another thread may just have freed it.
  const uintptr_t type = object != 0 ? FieldOf<uintptr_t>(object, kObjectType) : 0;
  return type != 0 && FieldOf<const char*>(type, kTypeName) == name;
}

std::optional<int> DescriptorOfTextFile(uintptr_t file) {
  file = FieldOf<uintptr_t>(file, kTextFileBuffer);
  if (HasType(file, "_io.BufferedWriter") || HasType(file, "_io.BufferedRandom"))
    file = FieldOf<uintptr_t>(file, kBufferedFileRaw);
  const int fd = HasType(file, "_io.FileIO") ? FieldOf<int>(file, kRawFileDescriptor) : -1;
  return fd >= 0 ? std::optional(fd) : std::nullopt;
}

}  // namespace memcreep::shim
