#include "preload/engine/collector_link.h"

#include <pthread.h>
#include <sys/prctl.h>

#include "core/ledger/election.h"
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

}  // namespace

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
  ledger::Path command;
  AppendPath(ModuleOf(&StartCollector), command);
  command.Cut(command.view().rfind('/'));
  command.Append("/../bin/memcreep");
  return ledger::EnsureCollector(command.c_str(), settings.place);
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
