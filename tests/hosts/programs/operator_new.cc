// Replaces only the plain operator new and delete. The array, nothrow and sized forms must still reach them.
#include <new>

#include "tests/hosts/host.h"

namespace {
int made = 0;
int unmade = 0;
}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  ++made;
  return malloc(size);
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  ++unmade;
  free(block);
}
void operator delete(void* block, size_t /*size*/) noexcept { ::operator delete(block); }

int main() {
  using host::kMiB;
  using host::Opaque;
  ::operator delete[](Opaque(::operator new[](kMiB)), kMiB);
  ::operator delete(Opaque(::operator new(kMiB, std::nothrow)), std::nothrow);
  void* aligned = Opaque(::operator new (kMiB, std::align_val_t{host::Page()}));
  MUST(reinterpret_cast<uintptr_t>(aligned) % host::Page() == 0);
  ::operator delete (aligned, std::align_val_t{host::Page()});
  MUST(*Opaque(&made) == 2 && *Opaque(&unmade) == 2);
  host::LeaveProof();
  host::SayOk();
}
