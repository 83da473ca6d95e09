// A signal handler forks amid malloc or free, and the child returns into the interrupted call. This is a program of its
// own because the other hosts have fork handlers that allocate, which a signal handler may not.
#include <sys/time.h>
#include <ucontext.h>

#include "tests/hosts/host.h"

namespace host {
namespace {

std::atomic<int> forks;
std::atomic<bool> is_child;

void ForkAndGoOn(int /*signal*/) {
  const int saved = errno;
  const pid_t child = fork();
  MUST(child >= 0);
  if (child == 0) is_child = true;
  if (child != 0) AwaitSuccess(child);
  ++forks;
  errno = saved;
}

void EndIfChild() {
  if (!is_child) return;
  Churn(kMiB);
  _exit(0);
}

// These mostly arrive when the shim unblocks them.
void AtTimerSignals() {
  MUST(signal(SIGALRM, ForkAndGoOn) != SIG_ERR);
  for (int round = 0; round < 40; ++round) {
    const itimerval once{{}, {0, 200}};
    MUST(setitimer(ITIMER_REAL, &once, nullptr) == 0);
    while (forks == round) free(Opaque(malloc(kMiB)));
    EndIfChild();
  }
}

// Only here can a program step through itself.
#ifdef __x86_64__
constexpr greg_t kTrapFlag = 0x100;
std::atomic<bool> is_stepping;

// Single steps end at a system call, which may be the one that blocks the trap.
template <typename Work>
void AtEveryInstructionOf(Work work) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t*, void* context) {
    ForkAndGoOn(signal);
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const bool at_system_call = memcmp(reinterpret_cast<void*>(registers[REG_RIP]), "\x0f\x05", 2) == 0;
    if (is_child || at_system_call || !is_stepping) registers[REG_EFL] &= ~kTrapFlag;
  };
  MUST(sigaction(SIGTRAP, &action, nullptr) == 0);
  const int before = forks;
  is_stepping = true;
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | kTrapFlag);
  work();
  is_stepping = false;
  EndIfChild();
  MUST(forks > before + 10);
}
#endif

}  // namespace
}  // namespace host

int main() {
  host::AtTimerSignals();
#ifdef __x86_64__
  void* block = nullptr;
  host::AtEveryInstructionOf([&] { block = host::Opaque(malloc(host::kMiB)); });
  host::AtEveryInstructionOf([&] { free(block); });
#endif
  host::LeaveProof();
  host::SayOk();
}
