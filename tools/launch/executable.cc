#include "tools/launch/executable.h"

#include <fcntl.h>
#include <gelf.h>

#include <memory>

#include "absl/strings/str_split.h"
#include "core/base/system.h"

namespace memcreep {

absl::StatusOr<std::filesystem::path> FindExecutable(const std::string& name) {
  std::vector<std::string> directories = {""};
  const char* path = getenv("PATH");
  if (name.find('/') == std::string::npos) directories = absl::StrSplit(path != nullptr ? path : "/bin:/usr/bin", ':');
  std::error_code ignored;
  for (const std::string& directory : directories) {
    const std::filesystem::path candidate = std::filesystem::path(directory) / name;
    if (std::filesystem::is_regular_file(candidate, ignored) && access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  if (!std::filesystem::exists(name, ignored)) {
    return absl::NotFoundError("cannot run " + name + ": command not found. Check its name and PATH.");
  }
  return absl::PermissionDeniedError("cannot run " + name +
                                     ": it is not an executable on PATH. For a script, name its interpreter, as in "
                                     "`memcreep run -- python train.py`.");
}

bool IsStaticallyLinked(const std::filesystem::path& path) {
  const UniqueFd fd = OpenAt(AT_FDCWD, path.c_str());
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd.get(), ELF_C_READ, nullptr), &elf_end);
  size_t count = 0;
  if (!elf || elf_kind(elf.get()) != ELF_K_ELF || elf_getphdrnum(elf.get(), &count) != 0) return false;
  for (int i = 0; i < static_cast<int>(count); ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf.get(), i, &segment) != nullptr && segment.p_type == PT_INTERP) return false;
  }
  // The loader itself has no loader either.
  return !path.filename().string().starts_with("ld-");
}

}  // namespace memcreep
