#include "preload/hooks/python_hooks.h"

#include "preload/engine/tracker.h"
#include "preload/os/next.h"
#include "preload/python/python_frames.h"
#include "preload/python/python_layout.h"

namespace memcreep::shim {
namespace {

// PyMemAllocatorEx and PyObjectArenaAllocator, which are the same in every version.
struct Allocator {
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* block, size_t size);
  void (*free)(void* context, void* block);
};
struct ArenaAllocator {
  void* context;
  void* (*allocate)(void* context, size_t size);
  void (*free)(void* context, void* arena, size_t size);
};
constexpr int kMemDomain = 1;
constexpr int kObjectDomain = 2;

// pymalloc hands larger requests to malloc, which counts them.
constexpr size_t kLargestSmall = 512;

// Both domains use pymalloc, so one set of wrappers serves both. In a free-threaded build they do not.
Allocator pymalloc, of_mem_domain;
ArenaAllocator arenas;
constinit Module mimalloc_home{};
void (*get_allocator)(int, Allocator*);
std::atomic<bool> ever_sampled;

void* MallocAfterAlert(void* context, size_t size) {
  // An alert that comes meanwhile is not lost.
  python_malloc.Aim(pymalloc.malloc);
  if (!ClaimPoolSamples()) python_malloc.Alert();
  return pymalloc.malloc(context, size);
}

[[gnu::noinline]] void* Record(void* block, size_t size) {
  ever_sampled.store(true, std::memory_order_relaxed);
  return RecordBlock(block, size, ledger::Kind::kPython);
}

[[gnu::noinline]] void* MallocAndRecord(void* context, size_t size) {
  return Record(python_malloc.next(context, size), size);
}

void* Malloc(void* context, size_t size) {
  if (__builtin_expect(size <= kLargestSmall, 1) && IsDue(size)) return MallocAndRecord(context, size);
  return python_malloc.next(context, size);
}

void* Calloc(void* context, size_t count, size_t size) {
  if (count * size <= kLargestSmall && IsDue(count * size))
    return Record(pymalloc.calloc(context, count, size), count * size);
  return pymalloc.calloc(context, count, size);
}

// A block that came from malloc stays there however small it becomes, hence CountOnce.
void* Realloc(void* context, void* block, size_t size) {
  const std::optional<ledger::Sample> sample = MayBeSampled(block) ? ForgetBlock(block) : std::nullopt;
  const auto reallocate = [&] { return pymalloc.realloc(context, block, size); };
  void* moved = size <= kLargestSmall ? CountOnce(size, ledger::Kind::kPython, reallocate) : reallocate();
  if (sample && moved == nullptr) RestoreBlock(block, *sample);
  return moved;
}

[[gnu::noinline]] void ForgetAndFree(void* context, void* block) {
  ForgetBlock(block);
  pymalloc.free(context, block);
}

void Free(void* context, void* block) {
  if (MayBeSampled(block)) return ForgetAndFree(context, block);
  pymalloc.free(context, block);
}

// A free-threaded build has a mimalloc heap for each domain, which serves every size.
template <Allocator* kNext>
struct Mimalloc {
  static ledger::Kind KindOf(size_t size) {
    return size <= kLargestSmall ? ledger::Kind::kPython : ledger::Kind::kHeap;
  }

  static void* Allocate(void* context, size_t size) {
    return (kNext == &pymalloc ? python_malloc.next : kNext->malloc)(context, size);
  }

  static void* Malloc(void* context, size_t size) {
    if (!IsDue(size)) return Allocate(context, size);
    ever_sampled.store(true, std::memory_order_relaxed);
    return RecordBlock(Allocate(context, size), size, KindOf(size));
  }

  static void* Calloc(void* context, size_t count, size_t size) {
    return CountOnce(count * size, KindOf(count * size), [&] { return kNext->calloc(context, count, size); });
  }

  static void* Realloc(void* context, void* block, size_t size) {
    const std::optional<ledger::Sample> sample = MayBeSampled(block) ? ForgetBlock(block) : std::nullopt;
    void* moved = CountOnce(size, KindOf(size), [&] { return kNext->realloc(context, block, size); });
    if (sample && moved == nullptr) RestoreBlock(block, *sample);
    return moved;
  }

  static void Free(void* context, void* block) {
    if (MayBeSampled(block)) ForgetBlock(block);
    kNext->free(context, block);
  }

  static Allocator Wrapped() { return {kNext->context, Malloc, Calloc, Realloc, Free}; }
};

void* AllocateArena(void* context, size_t size) {
  self.in_python_arena = true;
  void* arena = arenas.allocate(context, size);
  self.in_python_arena = false;
  return arena;
}

}  // namespace

void WrapPythonAllocators() {
  void (*set_allocator)(int, Allocator*) = nullptr;
  void (*get_arenas)(ArenaAllocator*) = nullptr;
  void (*set_arenas)(ArenaAllocator*) = nullptr;
  if (!Lookup(RTLD_DEFAULT, "PyMem_SetAllocator", set_allocator) ||
      !Lookup(RTLD_DEFAULT, "PyObject_GetArenaAllocator", get_arenas) ||
      !Lookup(RTLD_DEFAULT, "PyObject_SetArenaAllocator", set_arenas) ||
      !Lookup(RTLD_DEFAULT, "PyMem_GetAllocator", get_allocator)) {
    return;
  }
  get_arenas(&arenas);
  ArenaAllocator wrapped_arenas{arenas.context, AllocateArena, arenas.free};
  set_arenas(&wrapped_arenas);

  get_allocator(kMemDomain, &of_mem_domain);
  get_allocator(kObjectDomain, &pymalloc);
  // A debug build has a context for each domain, and adds to every size.
  if (of_mem_domain.context != pymalloc.context) return;
  python_malloc.next = pymalloc.malloc;
  python_malloc.after_alert = MallocAfterAlert;
  Allocator objects{pymalloc.context, Malloc, Calloc, Realloc, Free}, mem = objects;
  if (KnownPythonLayout().is_free_threaded()) {
    objects = Mimalloc<&pymalloc>::Wrapped();
    mem = Mimalloc<&of_mem_domain>::Wrapped();
    mimalloc_home = PythonModule();
  } else if (of_mem_domain.malloc != pymalloc.malloc) {
    return;
  }
  set_allocator(kMemDomain, &mem);
  set_allocator(kObjectDomain, &objects);
}

bool IsPythonsMimalloc(uintptr_t caller, uintptr_t address, bool is_unreserved) {
  // Where the machine forbids overcommitting, it is known by the addresses that it asks for.
  constexpr uintptr_t kTiB = uintptr_t{1} << 40;
  return mimalloc_home.Holds(caller) && (is_unreserved || (address >= 2 * kTiB && address < 30 * kTiB));
}

bool PythonAllocatorsWereReplaced() {
  // tracemalloc wraps the wrappers, which still work.
  if (get_allocator == nullptr || ever_sampled.load(std::memory_order_relaxed)) return false;
  Allocator current{};
  get_allocator(kObjectDomain, &current);
  return current.malloc != Malloc && current.malloc != Mimalloc<&pymalloc>::Malloc;
}

}  // namespace memcreep::shim
