// AddressSanitizer wants to be the first library, and has an allocator of its own.
#include "tests/hosts/host.h"

// Its leak check attaches to the process as a debugger does, which containers forbid.
extern "C" int __lsan_is_turned_off() { return 1; }  // NOLINT(bugprone-reserved-identifier)

int main() {
  host::Churn();
  delete[] host::Opaque(new char[host::kMiB]);
  host::SayOk();
}
