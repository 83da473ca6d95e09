// Its constructor runs under the loader's lock, and waits for a thread that allocates.
#include "tests/hosts/host.h"

extern "C" void Exercise() { host::Churn(); }

namespace {

[[gnu::constructor]] void WaitForThread() {
  host::Join(host::Start([](void*) -> void* { return Exercise(), nullptr; }));
}

}  // namespace
