#include "core/symbolize/elf_file.h"

namespace memcreep {
namespace {

Elf* BeginElf(const UniqueFd& file) {
  elf_version(EV_CURRENT);
  return elf_begin(file.get(), ELF_C_READ_MMAP, nullptr);
}

}  // namespace

ElfFile::ElfFile(UniqueFd file) : file_(std::move(file)), elf_(BeginElf(file_), &elf_end) {}

std::vector<Elf64_Phdr> ElfFile::Segments() const {
  size_t count = 0;
  const Elf64_Phdr* first = elf64_getphdr(elf_.get());
  if (first == nullptr || elf_getphdrnum(elf_.get(), &count) != 0) return {};
  return {first, first + count};
}

std::vector<ElfFile::Section> ElfFile::Sections() const {
  std::vector<Section> sections;
  size_t names = 0;
  if (elf_getshdrstrndx(elf_.get(), &names) != 0) return sections;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    if (const Elf64_Shdr* header = elf64_getshdr(section))
      sections.push_back({String(names, header->sh_name), *header, elf_ndxscn(section)});
  }
  return sections;
}

std::string_view ElfFile::String(size_t section, size_t offset) const {
  const char* text = elf_strptr(elf_.get(), section, offset);
  return text != nullptr ? text : "";
}

}  // namespace memcreep
