// Where epochs come from: the job's writes to stdout and stderr, and its explicit marks.
#include <unistd.h>

#include "preload/engine/tracker.h"
#include "preload/hooks/python_hooks.h"
#include "preload/os/next.h"

namespace memcreep::shim {
namespace {

// A larger write is data, not a log.
constexpr ssize_t kLargestLogWrite = 64 << 10;

bool IsLog(int fd, ssize_t written) {
  return (fd == STDOUT_FILENO || fd == STDERR_FILENO) && written > 0 && written <= kLargestLogWrite;
}

template <typename Work>
void EnterToMark(Work work) {
  Enter([&](Session& session, const Registers&) {
    if (PythonAllocatorsWereReplaced()) session.file.Note(ledger::kPythonAllocatorReplaced);
    work(session);
  });
}

// Only what the kernel took is read, and even that is probed: /dev/null accepts any pointer.
void Scan(int fd, const iovec* pieces, size_t count, size_t written) {
  EnterToMark([&](Session& session) {
    if (count > 1 && !os::IsReadable(reinterpret_cast<uintptr_t>(pieces), count * sizeof *pieces)) return;
    const uint64_t serial = session.marks.NextWriteSerial();
    for (const iovec& piece : std::span(pieces, count)) {
      const size_t bytes = std::min(piece.iov_len, written);
      if (bytes == 0) continue;
      if (!os::IsReadable(reinterpret_cast<uintptr_t>(piece.iov_base), bytes)) return;
      session.marks.ScanLog(fd, {static_cast<const char*>(piece.iov_base), bytes}, settings.epoch_word.view(), serial);
      written -= bytes;
    }
  });
}

}  // namespace
}  // namespace memcreep::shim

namespace shim = memcreep::shim;

extern "C" {

MEMCREEP_HOOK ssize_t write(int fd, const void* bytes, size_t count) {
  const ssize_t written = shim::next::write::Call(fd, bytes, count);
  if (shim::IsLog(fd, written)) {
    const iovec piece{const_cast<void*>(bytes), count};
    shim::Scan(fd, &piece, 1, written);
  }
  return written;
}

MEMCREEP_HOOK ssize_t writev(int fd, const iovec* pieces, int count) {
  const ssize_t written = shim::next::writev::Call(fd, pieces, count);
  if (shim::IsLog(fd, written)) shim::Scan(fd, pieces, count, written);
  return written;
}

MEMCREEP_HOOK void memcreep_shim_mark_epoch(long long number) {  // NOLINT(google-runtime-int): as in memcreep.h.
  shim::EnterToMark([&](shim::Session& session) { session.marks.MarkEpoch(number); });
}

MEMCREEP_HOOK void memcreep_shim_mark_phase(const char* name) {
  shim::EnterToMark([&](shim::Session& session) {
    session.marks.MarkPhase(session.stacks.InternString(name != nullptr ? name : ""));
  });
}

// For foreign function interfaces, which cannot use the header.
MEMCREEP_HOOK void memcreep_mark_epoch(long long number) {  // NOLINT(google-runtime-int)
  memcreep_shim_mark_epoch(number);
}

}  // extern "C"
