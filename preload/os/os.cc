#include "preload/os/os.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "core/ledger/text.h"

namespace memcreep::shim::os {
namespace {

uint64_t IdentityOf(const struct stat& file) { return ledger::Mix(ledger::Mix(0, file.st_dev), file.st_ino) | 1; }

int AskKernel(clockid_t clock, timespec* now) { return static_cast<int>(Syscall(SYS_clock_gettime, clock, now)); }
int (*libc_clock)(clockid_t, timespec*) = AskKernel;

}  // namespace

uint64_t NowNs(clockid_t clock) {
  timespec now{};
  Syscall(SYS_clock_gettime, clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

uint64_t CoarseNowNs() {
  timespec now{};
  libc_clock(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

void UseClock(int (*clock)(clockid_t, timespec*)) { libc_clock = clock; }

void* MapPrivate(size_t bytes, void* preferred) {
  const int64_t address =
      Syscall(SYS_mmap, preferred, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address < 0) return nullptr;
  // A huge page would make 2 MiB resident for each corner that is touched.
  Syscall(SYS_madvise, address, bytes, MADV_NOHUGEPAGE);
  return reinterpret_cast<void*>(address);
}

bool IsReadable(uintptr_t address, size_t bytes) {
  if (address < arch::kLowestAddress || address + bytes < address) return false;
  for (uintptr_t page = PageDown(address); page < address + bytes; page += PageBytes()) {
    // The kernel copies the set in before it rejects the invalid `how`.
    // It stays inside the range, since memory beside it may have another tag.
    if (Syscall(SYS_rt_sigprocmask, -1, std::max(page, address & ~uintptr_t{7}), 0, sizeof(uint64_t)) == -EFAULT)
      return false;
  }
  return true;
}

std::string_view ReadFile(const char* path, std::span<char> buffer) {
  const int64_t fd = Syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  const int64_t length = Syscall(SYS_read, fd, buffer.data(), buffer.size());
  Syscall(SYS_close, fd);
  return {buffer.data(), length < 0 ? 0 : static_cast<size_t>(length)};
}

int64_t ReadLink(const char* path, std::span<char> buffer) {
  return Syscall(SYS_readlinkat, AT_FDCWD, path, buffer.data(), buffer.size() - 1);
}

uint64_t StatusField(std::string_view status, std::string_view key) {
  const std::string_view line = ledger::After(ledger::After(status, status.find(key)), key.size());
  return ledger::LeadingNumber(ledger::After(line, line.find_first_not_of(" \t")), 0);
}

void WaitWhile(const std::atomic<uint32_t>& word, uint32_t value, uint64_t timeout_ns) {
  const timespec timeout{static_cast<time_t>(timeout_ns / kSecond), static_cast<int64_t>(timeout_ns % kSecond)};
  Syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout);
}

uint64_t Limit(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  Syscall(SYS_prlimit64, 0, resource, 0, &limit);
  return limit.rlim_cur;
}

uint64_t FileIdentity(const char* path) {
  struct stat file {};
  return Syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0) == 0 ? IdentityOf(file) : 0;
}

uint64_t FileIdentity(int fd) {
  struct stat file {};
  return Syscall(SYS_fstat, fd, &file) == 0 ? IdentityOf(file) : 0;
}

bool IsKnownUnlocked(const char* path) {
  const int64_t fd = Syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return false;
  const bool unlocked = Syscall(SYS_flock, fd, LOCK_SH | LOCK_NB) == 0;
  Syscall(SYS_close, fd);
  return unlocked;
}

bool IsFileInMemory(int fd) { return Syscall(SYS_fcntl, fd, F_GET_SEALS) >= 0; }

bool CanWrite(int fd) {
  pollfd wanted{fd, POLLOUT, 0};
  timespec at_once{};
  return Syscall(SYS_ppoll, &wanted, 1, &at_once, 0, 0) == 1 && (wanted.revents & POLLOUT) != 0;
}

void WriteError(std::string_view text) {
  const SignalsBlocked blocked;
  const int64_t result = Syscall(SYS_write, 2, text.data(), text.size());
  if (result == -EPIPE || result == -EFBIG) {
    const uint64_t raised = uint64_t{1} << ((result == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
    const timespec at_once{};
    Syscall(SYS_rt_sigtimedwait, &raised, 0, &at_once, sizeof raised);
  }
}

SignalsBlocked::SignalsBlocked() {
  const uint64_t all = ~uint64_t{0};
  Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous_, sizeof all);
}

SignalsBlocked::~SignalsBlocked() { Syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous_, 0, sizeof previous_); }

}  // namespace memcreep::shim::os
