#include "tools/installation.h"

#include <dlfcn.h>
#include <mimalloc.h>

namespace memcreep {
namespace {

absl::StatusOr<std::filesystem::path> Preloadable(const std::filesystem::path& library) {
  if (!std::filesystem::exists(library))
    return absl::NotFoundError(library.string() + " is missing. Build or install memcreep again.");
  if (library.string().find_first_of(" :") != std::string::npos) {
    return absl::InvalidArgumentError("LD_PRELOAD cannot take a path with a space or a colon. Move " +
                                      library.string() + " with its install.");
  }
  return library;
}

}  // namespace

std::filesystem::path CommandPath() { return std::filesystem::read_symlink("/proc/self/exe"); }

absl::StatusOr<std::filesystem::path> ShimPath() {
  return Preloadable(CommandPath().parent_path().parent_path() / "lib/libmemcreep.so");
}

absl::StatusOr<std::filesystem::path> MimallocPath() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&mi_version), &found);
  return Preloadable(std::filesystem::weakly_canonical(found.dli_fname));
}

}  // namespace memcreep
