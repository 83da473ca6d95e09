// Every way to make a process and to end one, and what a process can see of its own.
#include <link.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/hosts/host.h"

namespace host {
namespace {

void* ProveAndExit(void* /*unused*/) {
  LeaveProof();
  SayOk();
  return nullptr;
}

int CountDescriptors() {
  int count = 0;
  for (int fd = 0; fd < 1024; ++fd) count += fcntl(fd, F_GETFD) >= 0 ? 1 : 0;
  return count;
}

}  // namespace

HOST(fork_while_threads_hold_locks) {
  const Meanwhile allocating([] { Churn(kMiB); });
  const Meanwhile listing([] { dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return usleep(100); }, nullptr); });
  for (int i = 0; i < 20; ++i) InChild([] { Churn(); });
}

HOST(raw_clone_frees_inherited_blocks) {
  void* inherited = malloc(8 * kMiB);
  const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  free(inherited);
  Churn(32 * kMiB);
  if (child == 0) _exit(0);
  AwaitSuccess(child);
}

HOST(vfork_child_confines_itself) {
  static const rlimit limit{64 * kMiB, 64 * kMiB};
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) _exit(setrlimit(RLIMIT_AS, &limit));
  AwaitSuccess(child);
}

// The daemon allocates only once the collector has had time to see the job end.
HOST(late_daemon) {
  if (fork() != 0 || setsid() < 0 || fork() != 0) _exit(0);
  MUST(chdir("/") == 0);
  usleep(500'000);
}

HOST(late_background_command) {
  if (IsSecondStage()) return;
  for (int generation = 0; generation < 2; ++generation) {
    if (fork() != 0) _exit(0);
  }
  usleep(500'000);
  ExecSecondStage();
}

HOST(subreaper_finds_no_stranger) {
  if (!IsSecondStage()) {
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    ExecSecondStage();
  }
  MUST(system("true") == 0 && waitpid(-1, nullptr, __WALL) == -1 && errno == ECHILD);
}

HOST(main_thread_ends_first) {
  Start(ProveAndExit);
  pthread_exit(nullptr);
}

HOST(quick_exit) {
  MUST(at_quick_exit([] { ProveAndExit(nullptr); }) == 0);
  quick_exit(0);
}

HOST(exit_while_threads_allocate) {
  const Meanwhile allocating([] { Churn(kMiB); });
  MUST(atexit([] { ProveAndExit(nullptr); }) == 0);
  exit(0);
}

HOST(environment_keeps_its_layout) {
  char** end = environ;
  while (*end != nullptr) ++end;
  // A program that sets its title overwrites everything from its name to the end of this string.
  MUST(end[-1] > arguments[0] && static_cast<size_t>(end[-1] - arguments[0]) < 4 * kMiB);
  const auto* entry = reinterpret_cast<const Elf64_auxv_t*>(end + 1);
  while (entry->a_type != AT_NULL && entry->a_type != AT_PHDR) ++entry;
  MUST(entry->a_un.a_val == getauxval(AT_PHDR));
}

HOST(environment_is_wiped) {
  for (char** entry = environ; *entry != nullptr; ++entry) memset(*entry, 'x', strlen(*entry));
  environ = nullptr;
  InChild([] { Churn(); });
}

HOST(explicit_environment_is_untouched) {
  InChild([] {
    const std::array<const char*, 2> environment = {"ONE=1", nullptr};
    execle("/bin/sh", "sh", "-c", "! env | grep -e MEMCREEP -e LD_PRELOAD", nullptr, environment.data());
    _exit(1);
  });
}

HOST(no_descriptor_is_kept_or_borrowed) {
  MUST(CountDescriptors() == 3);
  const Meanwhile allocating([] { Churn(kMiB); });
  for (int i = 0; i < 20'000; ++i) MUST(open("/dev/null", O_RDONLY) == 3 && close(3) == 0);
}

HOST(umask_forbids_everything) {
  umask(0777);
  InChild(LeaveProof);
  SayOk();
  exit(0);
}

}  // namespace host
