// AddressSanitizer wants to be the first library, and has an allocator of its own.
#include "tests/hosts/host.h"

// Its leak check attaches to the process as a debugger does, which containers forbid.
extern "C" int __lsan_is_turned_off() { return 1; }  // NOLINT(bugprone-reserved-identifier)

int main() {
  host::Churn();
  // Blocks of this size are always counted, so the proof does not depend on the sampler's luck. LeaveProof would take
  // seconds here.
  for (int i = 0; i < 32; ++i) delete[] host::Opaque(new char[2 * host::kMiB]);
  host::SayOk();
}
