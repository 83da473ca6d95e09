// The shim's way into the kernel. These are raw system calls: they leave errno alone, are no cancellation points, and
// pass through nobody's hooks. A failure is a negative errno.
#pragma once

#include <sys/auxv.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <span>
#include <string_view>

#include "preload/arch/arch.h"

namespace memcreep::shim::os {

template <typename... Arguments>
int64_t Syscall(int64_t number, Arguments... arguments) {
  return arch::RawSyscall(number, (int64_t)arguments...);  // NOLINT(google-readability-casting): integers and pointers.
}

template <typename T>
T Load(uintptr_t address) {
  T value;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

uint64_t NowNs(clockid_t clock = CLOCK_MONOTONIC);
// The same clock, a few milliseconds behind. Once it has been given libc's own function, it makes no system call.
uint64_t CoarseNowNs();
void UseClock(int (*clock)(clockid_t, timespec*));
inline uint32_t Pid() { return static_cast<uint32_t>(Syscall(SYS_getpid)); }

inline size_t PageBytes() { return getauxval(AT_PAGESZ); }
inline uintptr_t PageDown(uintptr_t address) { return address & ~(PageBytes() - 1); }
inline uintptr_t PageUp(uintptr_t address) { return PageDown(address + PageBytes() - 1); }

// Returns what readlink does, and leaves room for a terminator.
int64_t ReadLink(const char* path, std::span<char> buffer);

// Zeroed private memory, or null.
void* MapPrivate(size_t bytes, void* preferred = nullptr);

// Whether reading the range would not fault. Costs a system call per page.
bool IsReadable(uintptr_t address, size_t bytes);

// Borrows a descriptor, so it is for rare moments only.
std::string_view ReadFile(const char* path, std::span<char> buffer);

// The number after `key` in the text of /proc/self/status, or 0.
uint64_t StatusField(std::string_view status, std::string_view key);

// Sleeps while `word`, which another process may share, holds `value`.
void WaitWhile(const std::atomic<uint32_t>& word, uint32_t value, uint64_t timeout_ns);

// The soft limit on a resource.
uint64_t Limit(int resource);

// A hash of the device and inode, or 0 if there is no such file.
uint64_t FileIdentity(const char* path);
uint64_t FileIdentity(int fd);

// Whether the file can be opened and nobody holds its flock. After chroot or setuid, or with no descriptor left, this
// is false.
bool IsKnownUnlocked(const char* path);

// Whether the file is in a tmpfs. Unlike fstatfs, this asks no file server.
bool IsFileInMemory(int fd);

// Whether a short write would return at once.
bool CanWrite(int fd);

// Writes to stderr without raising SIGPIPE or SIGXFSZ.
void WriteError(std::string_view text);

class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  uint64_t previous_ = 0;
};

}  // namespace memcreep::shim::os
