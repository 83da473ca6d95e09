#include "preload/hooks/file_hooks.h"

#include <fcntl.h>

#include <cstdio>

#include "preload/engine/tracker.h"
#include "preload/os/next.h"
#include "preload/tables/recording_path.h"

namespace memcreep::shim {

void NoteSegment(Session& session, int fd, ledger::StackId stack, bool was_just_opened) {
  struct stat file {};
  if (os::Syscall(SYS_fstat, fd, &file) != 0 || file.st_nlink == 0 || !S_ISREG(file.st_mode)) return;
  constexpr size_t kCapacity = ledger::kShapes[ledger::kSegments].capacity;
  std::atomic<uint64_t>& used = session.file.header().used[ledger::kSegments];
  uint64_t index = used.load(std::memory_order_relaxed);
  do {
    if (!session.file.Commit(ledger::kSegments, index % kCapacity + 1)) return;
  } while (!used.compare_exchange_weak(index, index + 1, std::memory_order_relaxed));
  auto& segment = *std::construct_at(&session.file.At<ledger::Segment>(ledger::kSegments, index % kCapacity));
  segment.device = file.st_dev;
  segment.inode = file.st_ino;
  segment.bytes_before = was_just_opened ? file.st_blocks * 512 : ledger::Segment::kNotKnown;
  segment.stack = stack;
  os::ReadLink(ledger::Name("/proc/self/fd/", fd).c_str(), segment.path);
  segment.serial.store(index + 1, std::memory_order_release);
  // Unpacking a data set can fill the ring between two ticks.
  if ((index + 1) % (kCapacity / 8) == 0) RingCollector(session.file.path());
}

namespace {

[[gnu::noinline]] int Written(int fd) {
  if (fd >= 0 && !self.busy && settings.started.load(std::memory_order_acquire) && os::IsFileInMemory(fd))
    Enter([fd](Session& session, const Registers& registers) {
      NoteSegment(session, fd, session.stacks.Capture(registers, self.stack, OwnOrigin(session)), true);
    });
  return fd;
}

bool Writes(int flags) { return (flags & O_ACCMODE) != O_RDONLY; }

template <typename Function, typename... Arguments>
int Open(int flags, Arguments... arguments) {
  return Writes(flags) ? Written(Function::Call(arguments...)) : Function::Call(arguments...);
}

template <typename Function>
FILE* OpenStream(const char* path, const char* mode) {
  FILE* stream = Function::Call(path, mode);
  if (stream != nullptr && (mode[0] != 'r' || std::strchr(mode, '+') != nullptr)) Written(fileno_unlocked(stream));
  return stream;
}

}  // namespace

// libc declares some of these with `...`. Their arguments arrive in the same places.
#define MEMCREEP_FILE_HOOK(Result, name, parameters, call) \
  MEMCREEP_HOOK Result Hook_##name parameters asm(#name);  \
  Result Hook_##name parameters { return call; }
#define MEMCREEP_FILE_HOOKS(suffix)                                                                  \
  MEMCREEP_FILE_HOOK(int, open##suffix, (const char* path, int flags, mode_t mode),                  \
                     Open<next::open##suffix>(flags, path, flags, mode))                             \
  MEMCREEP_FILE_HOOK(int, openat##suffix, (int at, const char* path, int flags, mode_t mode),        \
                     Open<next::openat##suffix>(flags, at, path, flags, mode))                       \
  MEMCREEP_FILE_HOOK(int, creat##suffix, (const char* path, mode_t mode),                            \
                     Written(next::creat##suffix::Call(path, mode)))                                 \
  MEMCREEP_FILE_HOOK(int, mkstemp##suffix, (char* path), Written(next::mkstemp##suffix::Call(path))) \
  MEMCREEP_FILE_HOOK(int, mkostemp##suffix, (char* path, int flags),                                 \
                     Written(next::mkostemp##suffix::Call(path, flags)))                             \
  MEMCREEP_FILE_HOOK(FILE*, fopen##suffix, (const char* path, const char* mode),                     \
                     OpenStream<next::fopen##suffix>(path, mode))

MEMCREEP_FILE_HOOKS()
MEMCREEP_FILE_HOOKS(64)

}  // namespace memcreep::shim
