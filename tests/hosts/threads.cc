// Threads, their cancellation, and signals that interrupt the hooks.
#include <sys/time.h>

#include <csetjmp>

#include "tests/hosts/host.h"

namespace host {
namespace {

void RepeatSignal(void (*handler)(int), int microseconds) {
  const itimerval timer{{0, microseconds}, {0, microseconds}};
  MUST(signal(SIGALRM, handler) != SIG_ERR && setitimer(ITIMER_REAL, &timer, nullptr) == 0);
}

void StopSignals() { RepeatSignal(SIG_IGN, 0); }

std::atomic<int> signals_seen;

}  // namespace

HOST(no_thread_handler_or_mask_appears) {
  sigset_t before{};
  sigset_t after{};
  sigprocmask(SIG_BLOCK, nullptr, &before);
  Churn();
  sigprocmask(SIG_BLOCK, nullptr, &after);
  MUST(memcmp(&before, &after, sizeof before) == 0 && Status("Threads:") == 1);
  for (int number = 1; number < 32; ++number) {
    struct sigaction action {};
    MUST(sigaction(number, nullptr, &action) == 0 && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
  }
}

HOST(blocks_cross_threads) {
  static std::atomic<void*> handed;
  const auto swap = [] { free(realloc(handed.exchange(malloc(300 * kKiB)), 100 * kKiB)); };
  const Meanwhile first(swap);
  const Meanwhile second(swap);
  for (int i = 0; i < 3000; ++i) swap();
}

HOST(threads_allocate_as_they_end) {
  static pthread_key_t key;
  const auto again = [](void* value) {
    Churn(kMiB);
    pthread_setspecific(key, value);
  };
  MUST(pthread_key_create(&key, again) == 0);
  for (int i = 0; i < 200; ++i) Join(Start([](void*) -> void* { return pthread_setspecific(key, &key), nullptr; }));
}

HOST(thread_unmaps_its_own_handle) {
  for (int i = 0; i < 300; ++i) {
    const auto routine = [](void* page) -> void* {
      MUST(*static_cast<pthread_t*>(page) == pthread_self() && munmap(page, Page()) == 0);
      pthread_detach(pthread_self());
      return nullptr;
    };
    char* page = MapPages(Page());
    MUST(pthread_create(reinterpret_cast<pthread_t*>(page), nullptr, routine, Opaque(page)) == 0);
  }
  while (Status("Threads:") > 1) usleep(1000);
}

HOST(hooks_are_no_cancellation_points) {
  static bool survived = false;
  const auto routine = [](void*) -> void* {
    pthread_cancel(pthread_self());
    // Enough for a peak, at which the shim waits for the collector.
    free(Opaque(malloc(256 * kMiB)));
    MUST(munmap(MapPages(kMiB), kMiB) == 0);
    survived = true;
    Opaque(write(STDOUT_FILENO, "not written\n", 12));
    return nullptr;
  };
  MUST(Join(Start(routine)) == PTHREAD_CANCELED && survived);
}

HOST(handler_maps_pages) {
  RepeatSignal(
      [](int) {
        MUST(munmap(MapPages(Page()), Page()) == 0);
        ++signals_seen;
      },
      300);
  while (signals_seen < 200) MUST(munmap(MapPages(Page()), Page()) == 0);
  StopSignals();
}

HOST(handler_jumps_out_of_write) {
  static sigjmp_buf back;
  static int output = dup(STDOUT_FILENO);
  MUST(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
  if (sigsetjmp(back, 1) == 0) RepeatSignal([](int) { ++signals_seen, siglongjmp(back, 1); }, 300);
  while (signals_seen < 100) MUST(write(STDOUT_FILENO, "step\n", 5) == 5);
  StopSignals();
  MUST(dup2(output, STDOUT_FILENO) == STDOUT_FILENO);
}

}  // namespace host
