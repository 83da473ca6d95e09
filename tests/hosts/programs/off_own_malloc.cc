// Its malloc calls mmap under a lock, so the shim's mmap hook must not allocate.
#include "tests/hosts/host.h"

namespace {
bool allocating = false;
}

extern "C" {

void* malloc(size_t size) noexcept {
  MUST(!allocating);
  allocating = true;
  char* pages = host::MapPages(size + host::Page());
  memcpy(pages, &size, sizeof size);
  allocating = false;
  return pages + host::Page();
}

void free(void* /*block*/) noexcept {}
void* calloc(size_t count, size_t size) noexcept { return malloc(count * size); }

void* realloc(void* block, size_t size) noexcept {
  size_t old_size = 0;
  if (block == nullptr) return malloc(size);
  memcpy(&old_size, static_cast<char*>(block) - host::Page(), sizeof old_size);
  return memcpy(malloc(size), block, old_size < size ? old_size : size);
}

}  // extern "C"

int main() {
  host::Churn();
  host::SayOk();
}
