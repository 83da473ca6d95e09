// A module with its own operator new. In a program that has none, its own is the one that it gets.
#include <new>

#include "tests/hosts/host.h"

namespace {
int own_calls = 0;
}

void* operator new(size_t size) {
  ++own_calls;
  return malloc(size);
}
void operator delete(void* block) noexcept { free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { free(block); }

extern "C" void Exercise() {
  ::operator delete(host::Opaque(::operator new(host::kMiB)));
  MUST(host::Opaque(&own_calls)[0] == 1);
}
