#include "tools/launch/executable.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_split.h"
#include "core/symbolize/elf_file.h"

namespace memcreep {

absl::StatusOr<std::filesystem::path> FindExecutable(const std::string& name) {
  std::vector<std::string> directories = {""};
  const char* path = getenv("PATH");
  if (name.find('/') == std::string::npos) directories = absl::StrSplit(path != nullptr ? path : "/bin:/usr/bin", ':');
  std::error_code ignored;
  for (const std::string& directory : directories) {
    std::filesystem::path candidate = std::filesystem::path(directory) / name;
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
  const std::vector<Elf64_Phdr> segments = ElfFile(OpenAt(AT_FDCWD, path.c_str())).Segments();
  if (segments.empty() || std::ranges::count(segments, PT_INTERP, &Elf64_Phdr::p_type) != 0) return false;
  // The loader itself has no loader either.
  return !path.filename().string().starts_with("ld-");
}

}  // namespace memcreep
