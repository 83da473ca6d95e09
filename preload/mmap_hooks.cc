// mmap, munmap and mremap. Mappings are always recorded, never sampled. A range is taken out of the table before the
// kernel frees it, and put in after the kernel returns it.
#include "preload/mmap_hooks.h"

#include <sys/mman.h>

#include <cstdarg>

#include "preload/next.h"
#include "preload/tracker.h"

namespace memcreep::shim {
namespace {

using ledger::Kind;

struct EarlyMapping {
  uintptr_t begin, end, caller;
};
std::array<EarlyMapping, 64> early_mappings;
std::atomic<size_t> early_count;

uintptr_t EndOf(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) + ledger::RoundUp(bytes, ledger::kPageBytes);
}

void Erase(Session& session, uintptr_t begin, uintptr_t end) {
  session.mappings.Erase(begin, end, [&](const Range& piece, bool whole) {
    const uint64_t bytes = piece.end - piece.begin;
    if (piece.counts_as_live) session.file.header().live_bytes.fetch_sub(bytes, std::memory_order_relaxed);
    if (piece.kind == Kind::kMapping)
      Count(session, piece.stack, piece.kind, {bytes, whole ? ledger::kOneBlock : 0}, true);
  });
}

void Add(Session& session, const Range& range) {
  const Holding holding(session.mappings.lock);
  if (holding) Erase(session, range.begin, range.end);
  if (!holding || !session.mappings.Insert(range)) {
    session.file.header().dropped.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  const uint64_t bytes = range.end - range.begin;
  if (range.counts_as_live) AddLiveBytes(session, bytes);
  if (range.kind == Kind::kMapping) Count(session, range.stack, range.kind, {bytes, ledger::kOneBlock}, false);
}

// Returns the first range that was there.
std::optional<Range> Forget(void* address, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const uintptr_t end = EndOf(address, bytes);
  std::optional<Range> first;
  // The kernel refuses these, and leaves the mapping alone.
  if (ExistingSession() == nullptr || begin % ledger::kPageBytes != 0 || end <= begin || end > uintptr_t{1} << 56)
    return first;
  Enter([&](Session& session, const Registers&) {
    if (session.marks.IsPeak(session.file.header().live_bytes.load(std::memory_order_relaxed)))
      session.marks.MarkPeak();
    if (const Holding holding(session.mappings.lock); holding) {
      first = session.mappings.Find(begin, end);
      Erase(session, begin, end);
    }
  });
  return first;
}

void NoteSegment(Session& session, int fd, ledger::StackId stack) {
  struct statfs system {};
  struct stat file {};
  if (os::Syscall(SYS_fstatfs, fd, &system) != 0 || system.f_type != TMPFS_MAGIC ||
      os::Syscall(SYS_fstat, fd, &file) != 0 || file.st_nlink == 0 || !S_ISREG(file.st_mode)) {
    return;
  }
  const uint64_t index = session.file.header().used[ledger::kSegments].fetch_add(1, std::memory_order_relaxed);
  const size_t slot = index % ledger::kShapes[ledger::kSegments].capacity;
  if (!session.file.Commit(ledger::kSegments, slot + 1)) return;
  auto& segment = *std::construct_at(&session.file.At<ledger::Segment>(ledger::kSegments, slot));
  segment.stack = stack;
  os::Syscall(SYS_readlink, ledger::Name("/proc/self/fd/", fd).c_str(), segment.path.data(), segment.path.size() - 1);
  segment.serial.store(index + 1, std::memory_order_release);
}

// An allocator calls mmap from its deepest frame, so all that can be is kept on the side stack.
[[gnu::noinline]] void* RecordMapping(void* address, size_t bytes, int protection, int flags, int fd,
                                      void* return_address) {
  if (address == MAP_FAILED) return address;
  const auto caller = reinterpret_cast<uintptr_t>(return_address);
  const auto begin = reinterpret_cast<uintptr_t>(address);
  if (!settings.started.load(std::memory_order_acquire)) {
    const size_t index = early_count.fetch_add(1, std::memory_order_relaxed);
    if (index < early_mappings.size()) early_mappings[index] = {begin, EndOf(address, bytes), caller};
    return address;
  }
  Enter([=](Session& session, const Registers& registers) {
    Range range{begin, EndOf(address, bytes), 0, 0, Kind::kMapping, false};
    range.forks_before = session.file.header().forks.load(std::memory_order_relaxed);
    // What is in an allocator's mappings is sampled block by block, so they need no stack.
    if (self.in_python_arena || settings.allocator.Holds(caller)) {
      range.kind = self.in_python_arena ? Kind::kPythonArena : Kind::kAllocatorMapping;
    } else {
      range.stack = session.stacks.Capture(registers, self.stack);
      if ((flags & MAP_ANONYMOUS) == 0 || (flags & MAP_SHARED) != 0) range.kind = Kind::kFileMapping;
      range.counts_as_live =
          (flags & (MAP_ANONYMOUS | MAP_NORESERVE)) == MAP_ANONYMOUS && (protection & PROT_WRITE) != 0;
      if ((flags & (MAP_ANONYMOUS | MAP_SHARED)) == MAP_SHARED) NoteSegment(session, fd, range.stack);
    }
    Add(session, range);
  });
  return address;
}

}  // namespace

void AdoptEarlyMappings(Session& session) {
  for (const EarlyMapping& early : early_mappings) {
    if (settings.allocator.Holds(early.caller))
      Add(session, {early.begin, early.end, 0, 0, Kind::kAllocatorMapping, false});
  }
}

}  // namespace memcreep::shim

namespace shim = memcreep::shim;

extern "C" {

MEMCREEP_HOOK void* mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset) noexcept {
  void* mapped = shim::next::mmap::Call(address, bytes, protection, flags, fd, offset);
  return shim::RecordMapping(mapped, bytes, protection, flags, fd, __builtin_return_address(0));
}

MEMCREEP_HOOK void* mmap64(void* address, size_t bytes, int protection, int flags, int fd, off64_t offset) noexcept
    __attribute__((alias("mmap")));

MEMCREEP_HOOK int munmap(void* address, size_t bytes) noexcept {
  shim::Forget(address, bytes);
  return shim::next::munmap::Call(address, bytes);
}

// A mapping keeps its first stack when it moves or changes size.
MEMCREEP_HOOK void* mremap(void* address, size_t old_bytes, size_t new_bytes, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  constexpr int kDontUnmap = 4;
  void* target = (flags & (MREMAP_FIXED | kDontUnmap)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);

  const std::optional<shim::Range> before = shim::Forget(address, old_bytes);
  void* moved = shim::next::mremap::Call(address, old_bytes, new_bytes, flags, target);
  if (!before) return moved;
  shim::Enter([&](shim::Session& session, const shim::Registers&) {
    shim::Range range = *before;
    if (moved == MAP_FAILED || (flags & kDontUnmap) != 0) shim::Add(session, range);
    if (moved == MAP_FAILED) return;
    range.begin = reinterpret_cast<uintptr_t>(moved);
    range.end = shim::EndOf(moved, new_bytes);
    shim::Add(session, range);
  });
  return moved;
}

}  // extern "C"
