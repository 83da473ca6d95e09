#include "tools/launch/descriptors.h"

#include <fcntl.h>

#include "core/base/system.h"
#include "core/ledger/text.h"

namespace memcreep {

void CloseInheritedDescriptors() {
  const UniqueFd null = OpenAt(AT_FDCWD, "/dev/null", O_RDWR);
  for (const std::string& name : List("/proc/self/fd")) {
    const auto fd = static_cast<int>(ledger::LeadingNumber(name, -1));
    if (fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0) continue;
    // The standard numbers stay taken, so that no file of the recording gets one.
    if (fd > STDERR_FILENO || dup2(null.get(), fd) < 0) close(fd);
  }
}

}  // namespace memcreep
