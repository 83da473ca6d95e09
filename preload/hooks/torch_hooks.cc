#include "preload/hooks/torch_hooks.h"

#include <cstdlib>

#include "preload/engine/tracker.h"
#include "preload/os/next.h"

namespace memcreep::shim {
namespace {

// Racing threads store the same values, which point to nothing but code.
std::atomic<void*> torch_allocate;

}  // namespace

bool IsTorchsAllocator(const Module& module) {
  return module.Holds(reinterpret_cast<uintptr_t>(torch_allocate.load(std::memory_order_relaxed)));
}

#if MEMCREEP_TORCH_HAS_OWN_ALLOCATOR
#define MEMCREEP_TORCH_ALLOCATE "_ZN3c109alloc_cpuEm"
#define MEMCREEP_TORCH_FREE "_ZN3c108free_cpuEPv"

namespace {

std::atomic<void*> torch_free;

// Python loads PyTorch privately, where RTLD_NEXT does not look. The caller's own scope has what it would have called.
// The handle is kept, so that the definition stays.
[[gnu::noinline]] void* FindInTorch(const char* name, void* caller) {
  const std::optional<Module> module = FindModule(reinterpret_cast<uintptr_t>(caller));
  for (const char* library : {"libc10.so", module ? module->name : ""}) {
    void* handle = library[0] != '\0' ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : RTLD_NEXT;
    if (void* found = handle != nullptr ? dlsym(handle, name) : nullptr) return found;
  }
  std::abort();  // Whoever calls the hook was linked against a definition.
}

[[gnu::always_inline]] inline void* DefinitionOf(const char* name, std::atomic<void*>& known, void* caller) {
  void* function = known.load(std::memory_order_relaxed);
  if (function == nullptr) [[unlikely]]
    known.store(function = FindInTorch(name, caller), std::memory_order_relaxed);
  return function;
}

}  // namespace

MEMCREEP_HOOK void* TorchAllocateHook(size_t size) asm(MEMCREEP_TORCH_ALLOCATE);
MEMCREEP_HOOK void TorchFreeHook(void* block) asm(MEMCREEP_TORCH_FREE);

// Before 2.10 it calls posix_memalign.
void* TorchAllocateHook(size_t size) {
  void* const allocate = DefinitionOf(MEMCREEP_TORCH_ALLOCATE, torch_allocate, __builtin_return_address(0));
  // free_cpu is also a deleter, which any library may call.
  DefinitionOf(MEMCREEP_TORCH_FREE, torch_free, __builtin_return_address(0));
  return CountOnce(size, ledger::Kind::kHeap, [&] { return reinterpret_cast<void* (*)(size_t)>(allocate)(size); });
}

void TorchFreeHook(void* block) {
  if (MayBeSampled(block)) ForgetBlock(block);
  reinterpret_cast<void (*)(void*)>(DefinitionOf(MEMCREEP_TORCH_FREE, torch_free, __builtin_return_address(0)))(block);
}
#endif

}  // namespace memcreep::shim
