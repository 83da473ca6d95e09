#include "tools/launch/installation.h"

#include <dlfcn.h>
#include <mimalloc.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/ledger/text.h"

namespace memcreep {
namespace {

namespace fs = std::filesystem;

// LD_PRELOAD is split at spaces and colons, and has no quoting. So such a library is reached through a link to its
// directory, in a directory that only this user can change. The link stays, since the job's descendants use it.
absl::StatusOr<fs::path> LinkTo(const fs::path& library) {
  const fs::path links = "/tmp/memcreep-links-" + std::to_string(geteuid());
  const fs::path link = links / std::to_string(ledger::MixText(0, library.parent_path().native()));
  mkdir(links.c_str(), 0755);
  struct stat entry {};
  if (lstat(links.c_str(), &entry) == 0 && S_ISDIR(entry.st_mode) && entry.st_uid == geteuid() &&
      (entry.st_mode & 022) == 0 && (symlink(library.parent_path().c_str(), link.c_str()) == 0 || errno == EEXIST)) {
    return link / library.filename();
  }
  return absl::InvalidArgumentError(
      "LD_PRELOAD cannot take a path with a space or a colon, and no link can be made in " + links.string() +
      ". Move " + library.string() + " with its install.");
}

absl::StatusOr<fs::path> Preloadable(const fs::path& library) {
  if (!fs::exists(library))
    return absl::NotFoundError(library.string() + " is missing. Build or install memcreep again.");
  return library.native().find_first_of(" :") == std::string::npos ? library : LinkTo(library);
}

}  // namespace

std::filesystem::path CommandPath() {
  std::error_code no_proc;
  const fs::path path = fs::read_symlink("/proc/self/exe", no_proc);
  return no_proc ? fs::canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN))) : path;
}

absl::StatusOr<std::filesystem::path> ShimPath() {
  return Preloadable(CommandPath().parent_path().parent_path() / "lib/libmemcreep.so");
}

absl::StatusOr<std::filesystem::path> MimallocPath() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&mi_version), &found);
  return Preloadable(std::filesystem::weakly_canonical(found.dli_fname));
}

}  // namespace memcreep
