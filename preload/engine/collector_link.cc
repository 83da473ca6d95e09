#include "preload/engine/collector_link.h"

#include <pthread.h>
#include <sys/prctl.h>

#include "core/ledger/election.h"
#include "core/ledger/handover.h"
#include "preload/engine/session.h"

namespace memcreep::shim {
namespace {

// The code that is shared with the command calls libc, and no hook may be a cancellation point.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~Uncancellable() { pthread_setcancelstate(previous_, nullptr); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

ledger::Path CommandPath() {
  ledger::Path command;
  AppendPath(ModuleOf(&StartCollector), command);
  command.Cut(command.view().rfind('/'));
  command.Append("/../bin/memcreep");
  return command;
}

bool IsCommandsOwn(int64_t socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (os::Syscall(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  const uint64_t program = os::FileIdentity(ledger::Text<32>("/proc/", int64_t{peer.pid}, "/exe").c_str());
  return program != 0 && program == os::FileIdentity(CommandPath().c_str());
}

}  // namespace

// Only where Yama alone is in the way, and only to memcreep's own command. Nothing here waits.
void HandOverMemory(Session& session) {
  std::array<char, 8> scope;
  if (session.file.header().is_memory_wanted.exchange(0, std::memory_order_relaxed) == 0 || settings.are_holders_off ||
      settings.has_filter || os::Syscall(SYS_prctl, PR_GET_DUMPABLE) != 1 ||
      os::ReadFile(ledger::kPtraceScope, scope) != "1\n")
    return;
  const int64_t directory = os::Syscall(SYS_openat, AT_FDCWD, settings.place.ledgers.c_str(), O_PATH | O_CLOEXEC);
  const int64_t socket = os::Syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const sockaddr_un address = ledger::HandoverAddress(static_cast<int>(directory));
  int64_t memory = -1;
  if (directory >= 0 && socket >= 0 && os::Syscall(SYS_connect, socket, &address, sizeof address) == 0 &&
      IsCommandsOwn(socket))
    memory = os::Syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
  const ledger::DescriptorMessage message(static_cast<int>(memory));
  if (memory >= 0) os::Syscall(SYS_sendmsg, socket, &message.header, MSG_NOSIGNAL);
  for (const int64_t descriptor : {memory, socket, directory}) {
    if (descriptor >= 0) os::Syscall(SYS_close, descriptor);
  }
}

bool WouldAdoptCollector() {
  int subreaper = 0;
  os::Syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
  constexpr const char* kForChildren = "/proc/self/ns/pid_for_children";
  struct stat link {};
  return subreaper != 0 || os::Pid() == 1 ||
         (lstat(kForChildren, &link) == 0 && os::FileIdentity(kForChildren) != os::FileIdentity("/proc/self/ns/pid"));
}

bool StartCollector() {
  if (WouldAdoptCollector()) return ledger::IsLocked(settings.place.ledgers.c_str());
  const Uncancellable uncancellable;
  return ledger::EnsureCollector(CommandPath().c_str(), settings.place);
}

bool IsRecordingThere() {
  return os::FileIdentity(ledger::Path(settings.place.output, "/", ledger::kJobFile).c_str()) != 0;
}

bool RemakeLedgersDirectory() {
  const ledger::Place& place = settings.place;
  if (settings.has_filter || !IsRecordingThere() ||
      ledger::HostKeyOfLedgers(place.ledgers.view()) != ledger::HostKey().view())
    return false;
  const Uncancellable uncancellable;
  return ledger::CreateLedgersDirectory(place) == 0;
}

}  // namespace memcreep::shim
