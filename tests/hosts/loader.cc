// The dynamic loader: its locks, its view of who calls it, and the modules that come and go.
#include <link.h>

#include "tests/hosts/host.h"

extern "C" int EarlyAllocations();

namespace host {
namespace {

// The name has no slash, so it is found only through this program's RUNPATH.
void* Open(const char* name) {
  void* module = dlopen(name, RTLD_NOW);
  MUST(module != nullptr);
  return module;
}

void Exercise(void* module) { reinterpret_cast<void (*)()>(dlsym(module, "Exercise"))(); }

}  // namespace

HOST(allocation_before_and_after_main) {
  InChild([] { Churn(); });
  MUST(EarlyAllocations() == 3);
}

HOST(late_runtime_throws) { Exercise(Open("libhost_throwing.so")); }

HOST(late_module_replaces_operator_new) { Exercise(Open("libhost_own_new.so")); }

HOST(modules_come_and_go) {
  const Meanwhile allocating([] { Churn(kMiB); });
  for (int i = 0; i < 50; ++i) {
    void* module = Open("libhost_waiting.so");
    Exercise(module);
    MUST(dlclose(module) == 0);
  }
}

HOST(allocation_under_a_lock_that_the_loader_waits_for) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const Meanwhile listing([] {
    dl_iterate_phdr(
        [](dl_phdr_info*, size_t, void*) { return pthread_mutex_lock(&mutex) | pthread_mutex_unlock(&mutex); },
        nullptr);
  });
  for (int i = 0; i < 20; ++i) {
    pthread_mutex_lock(&mutex);
    usleep(500);
    Churn();
    pthread_mutex_unlock(&mutex);
  }
}

}  // namespace host
