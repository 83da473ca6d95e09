#include "preload/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <span>

#include "core/ledger/layout.h"
#include "preload/os.h"

namespace memcreep::shim {
namespace {

// glibc's struct dl_find_object on x86-64, which older headers lack.
struct FoundObject {
  uint64_t flags;
  uintptr_t begin, end;
  const link_map* map;
  uintptr_t eh_frame_header;
  std::array<uint64_t, 7> reserved;
};
int (*find_object)(uintptr_t, FoundObject*) = nullptr;

using Segments = std::span<const Elf64_Phdr>;
Segments executable_segments;

Segments SegmentsOf(const Module& module) {
  if (module.name[0] == '\0') return executable_segments;
  if (!os::IsReadable(module.begin, ledger::kPageBytes)) return {};
  const auto& elf = *reinterpret_cast<const Elf64_Ehdr*>(module.begin);
  const uintptr_t table = module.begin + elf.e_phoff;
  if (std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || !os::IsReadable(table, elf.e_phnum * sizeof(Elf64_Phdr))) {
    return {};
  }
  return {reinterpret_cast<const Elf64_Phdr*>(table), elf.e_phnum};
}

}  // namespace

void PrepareModules() {
  find_object = reinterpret_cast<decltype(find_object)>(dlsym(RTLD_DEFAULT, "_dl_find_object"));
  executable_segments = {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
}

std::optional<Module> FindModule(uintptr_t address) {
  if (find_object == nullptr) return FindModuleInLinkMap(address);
  FoundObject found{};
  if (find_object(address, &found) != 0) return std::nullopt;
  return Module{found.begin, found.end, found.map->l_addr, found.eh_frame_header, found.map->l_name};
}

// The list may change meanwhile, so each entry is probed before it is read, and the walk is bounded.
std::optional<Module> FindModuleInLinkMap(uintptr_t address) {
  const link_map* nearest = nullptr;
  const link_map* map = _r_debug.r_map;
  for (int count = 0; count < 8192 && os::IsReadable(reinterpret_cast<uintptr_t>(map), sizeof *map); ++count) {
    if (map->l_addr <= address && (nearest == nullptr || map->l_addr > nearest->l_addr)) nearest = map;
    map = map->l_next;
  }
  if (nearest == nullptr || !os::IsReadable(reinterpret_cast<uintptr_t>(nearest->l_name), 1)) return std::nullopt;
  Module module{.begin = nearest->l_addr, .bias = nearest->l_addr, .name = nearest->l_name};
  const Segments segments = SegmentsOf(module);
  module.begin = UINTPTR_MAX;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_GNU_EH_FRAME) module.eh_frame_header = module.bias + segment.p_vaddr;
    if (segment.p_type != PT_LOAD) continue;
    module.begin = std::min(module.begin, module.bias + segment.p_vaddr);
    module.end = std::max(module.end, module.bias + segment.p_vaddr + segment.p_memsz);
  }
  if (address < module.begin || address >= module.end) return std::nullopt;
  return module;
}

void AppendPath(const Module& module, ledger::Path& path) {
  std::array<char, ledger::kMaxStringBytes> buffer{};
  if (module.name[0] == '\0') {
    os::Syscall(SYS_readlink, "/proc/self/exe", buffer.data(), buffer.size() - 1);
  } else if (module.name[0] != '/' && os::Syscall(SYS_getcwd, buffer.data(), buffer.size() - 1) > 0) {
    buffer[std::strlen(buffer.data())] = '/';
  }
  path.Append(buffer.data(), module.name);
}

ledger::Text<96> BuildId(const Module& module) {
  ledger::Text<96> id;
  for (const Elf64_Phdr& segment : SegmentsOf(module)) {
    uintptr_t at = module.bias + segment.p_vaddr;
    const uintptr_t end = at + segment.p_memsz;
    if (segment.p_type != PT_NOTE || !os::IsReadable(at, segment.p_memsz)) continue;
    while (at + sizeof(Elf64_Nhdr) <= end) {
      const auto note = os::Load<Elf64_Nhdr>(at);
      const uintptr_t content = at + sizeof note + ledger::RoundUp(note.n_namesz, 4);
      at = content + ledger::RoundUp(note.n_descsz, 4);
      if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof "GNU" || at > end) continue;
      for (size_t i = 0; i < note.n_descsz; ++i) {
        const uint64_t byte = os::Load<uint8_t>(content + i);
        id.Append(ledger::Hex{byte >> 4}, ledger::Hex{byte & 15});
      }
      return id;
    }
  }
  return id;
}

}  // namespace memcreep::shim
