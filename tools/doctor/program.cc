#include "tools/doctor/program.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <set>

#include "absl/strings/str_split.h"
#include "core/base/system.h"

// This program's own header, which the linker names.
extern "C" const Elf64_Ehdr __ehdr_start;  // NOLINT(bugprone-reserved-identifier)

namespace memcreep {
namespace {

using enum Remark::Sight;

struct ElfFacts {
  bool is_for_this_processor = false;
  bool defines_malloc = false;
  std::string loader;
  std::set<std::string> sections, libraries;

  bool Needs(std::string_view prefix) const {
    return std::ranges::any_of(libraries, [&](const std::string& name) { return name.starts_with(prefix); });
  }
};

std::string ElfString(Elf* elf, size_t table, size_t offset) {
  const char* text = elf_strptr(elf, table, offset);
  return text != nullptr ? text : "";
}

void ReadElfSection(Elf* elf, Elf_Scn* section, size_t names, ElfFacts& facts) {
  GElf_Shdr header{};
  if (gelf_getshdr(section, &header) == nullptr) return;
  facts.sections.insert(ElfString(elf, names, header.sh_name));
  if (header.sh_type != SHT_DYNAMIC && header.sh_type != SHT_DYNSYM) return;
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Dyn entry{};
  for (int i = 0; header.sh_type == SHT_DYNAMIC && gelf_getdyn(data, i, &entry) != nullptr; ++i) {
    if (entry.d_tag == DT_NEEDED) facts.libraries.insert(ElfString(elf, header.sh_link, entry.d_un.d_val));
  }
  GElf_Sym symbol{};
  for (int i = 0; header.sh_type == SHT_DYNSYM && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    facts.defines_malloc |= symbol.st_shndx != SHN_UNDEF && ElfString(elf, header.sh_link, symbol.st_name) == "malloc";
  }
}

std::optional<ElfFacts> ReadElfFacts(const std::filesystem::path& path) {
  const UniqueFd fd = OpenAt(AT_FDCWD, path.c_str());
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd.get(), ELF_C_READ, nullptr), &elf_end);
  GElf_Ehdr header{};
  if (!elf || gelf_getehdr(elf.get(), &header) == nullptr) return std::nullopt;
  ElfFacts facts{.is_for_this_processor =
                     header.e_machine == __ehdr_start.e_machine && header.e_ident[EI_CLASS] == ELFCLASS64};
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    std::array<char, 256> loader{};
    if (segment.p_type == PT_INTERP &&
        pread(fd.get(), loader.data(), loader.size() - 1, static_cast<off_t>(segment.p_offset)) > 0)
      facts.loader = loader.data();
  }
  size_t names = 0;
  elf_getshdrstrndx(elf.get(), &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;)
    ReadElfSection(elf.get(), section, names, facts);
  return facts;
}

// The loader ignores LD_PRELOAD in a program that gains privileges.
bool GainsPrivileges(const std::filesystem::path& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return false;
  return ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
         ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

// Why the program's blocks would not be sampled, or nothing.
const char* SamplingObstacle(const ElfFacts& facts) {
  if (!facts.is_for_this_processor) return " is built for another processor, so only its total memory is seen.";
  if (facts.loader.empty()) return " is statically linked, so only its total memory is seen. Link it dynamically.";
  if (facts.loader.find("ld-musl") != std::string::npos) return " uses musl, and memcreep needs glibc.";
  if (facts.Needs("libtsan.") || facts.Needs("liblsan."))
    return " is built with a sanitizer, which must own malloc. Build it without.";
  if (facts.defines_malloc)
    return " has its own malloc, so its blocks are not sampled. Link the allocator dynamically.";
  return nullptr;
}

Remark ExamineSymbols(const ElfFacts& facts) {
  if (facts.sections.contains(".debug_line")) return {kSeen, "lines", "It has debug information, so lines are named."};
  if (facts.sections.contains(".symtab"))
    return {kPartly, "lines", "It holds no debug information, so only functions are named. Build it with -g."};
  return {kPartly, "lines",
          "It is stripped, so its frames may be bare addresses. Build it with -g, and do not strip it."};
}

}  // namespace

std::vector<std::string> InterpreterOf(const std::filesystem::path& script) {
  std::array<char, 257> head{};  // The kernel reads no further.
  const UniqueFd fd = OpenAt(AT_FDCWD, script.c_str());
  if (read(fd.get(), head.data(), head.size() - 1) < 2 || head[0] != '#' || head[1] != '!') return {};
  const std::string text = head.data() + 2;
  const std::string line = text.substr(0, text.find('\n'));
  std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (!words.empty() && words[0].ends_with("/env")) {
    words.erase(words.begin(), std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
                  return !word.starts_with('-') && word.find('=') == std::string::npos;
                }));
  }
  return words;
}

bool IsPython(const std::filesystem::path& program) {
  const std::string name = program.filename().string();
  return std::ranges::any_of(std::array<std::string_view, 2>{"python", "pypy"}, [&](std::string_view stem) {
    return name.starts_with(stem) && name.find_first_not_of("0123456789.dmt", stem.size()) == std::string::npos;
  });
}

Remarks ExamineLauncher(const std::filesystem::path& program) {
  constexpr std::array kElsewhere = {"apptainer", "bsub",   "docker",      "kubectl", "podman",
                                     "qsub",      "sbatch", "singularity", "ssh",     "sudo"};
  const std::string name = program.filename().string();
  if (std::ranges::find(kElsewhere, name) == kElsewhere.end()) return {};
  return {{kUnseen, "program",
           name + " starts the job where the library is not loaded. Put `memcreep run` inside, before the job's own "
                  "command."}};
}

Remarks ExamineBinary(const std::filesystem::path& program) {
  const std::string name = program.string();
  if (GainsPrivileges(program))
    return {
        {kUnseen, "program", name + " gains privileges (set-user-ID or the like), so nothing is preloaded into it."}};
  const std::optional<ElfFacts> facts = ReadElfFacts(program);
  if (!facts) return {{kFact, "program", name + " cannot be read as a program, and has no #! line."}};
  if (const char* obstacle = SamplingObstacle(*facts)) return {{kUnseen, "program", name + obstacle}};
  if (facts->Needs("libasan.")) {
    return {{kPartly, "program",
             name + " is sampled, but its sanitizer holds freed blocks back, which can look like growth."},
            ExamineSymbols(*facts)};
  }
  return {{kSeen, "program", name + " is dynamically linked, so its allocations are sampled."}, ExamineSymbols(*facts)};
}

}  // namespace memcreep
