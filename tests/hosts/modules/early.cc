// A linked library. Its constructor and fork handlers come before the shim's, and its destructor after.
#include "tests/hosts/host.h"

namespace {

int early_allocations = 0;

void AllocateEarly() {
  host::Churn(host::kMiB);
  ++early_allocations;
}

[[gnu::constructor]] void BeforeTheShim() {
  AllocateEarly();
  pthread_atfork(AllocateEarly, AllocateEarly, nullptr);
}

[[gnu::destructor]] void AfterTheShim() { AllocateEarly(); }

}  // namespace

extern "C" int EarlyAllocations() { return early_allocations; }
