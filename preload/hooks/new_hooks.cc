// Every form of operator new and delete. What a form does depends on who defines it next:
//
//   the C++ runtime   forward, and count nothing: it calls malloc, or a form that the program replaced
//   the allocator     forward and count, since jemalloc and the like do not go through malloc
//   nobody            as under Python, which loads the runtime later and privately: withdraw, and for whoever was
//                     bound before that, do what the runtime would
#include "preload/hooks/new_hooks.h"

#include <cstdlib>
#include <new>

#include "preload/engine/tracker.h"
#include "preload/os/next.h"

namespace memcreep::shim {
namespace {

using Align = std::align_val_t;
using NoThrow = const std::nothrow_t&;

enum Form {
  kNew,
  kNewArray,
  kNewNoThrow,
  kNewArrayNoThrow,
  kNewAligned,
  kNewArrayAligned,
  kNewAlignedNoThrow,
  kNewArrayAlignedNoThrow,
  kDelete,
  kDeleteArray,
  kDeleteNoThrow,
  kDeleteArrayNoThrow,
  kDeleteSized,
  kDeleteArraySized,
  kDeleteAligned,
  kDeleteArrayAligned,
  kDeleteAlignedNoThrow,
  kDeleteArrayAlignedNoThrow,
  kDeleteSizedAligned,
  kDeleteArraySizedAligned,
  kFormCount
};

constexpr std::array<const char*, kFormCount> kSymbols = {"_Znwm",
                                                          "_Znam",
                                                          "_ZnwmRKSt9nothrow_t",
                                                          "_ZnamRKSt9nothrow_t",
                                                          "_ZnwmSt11align_val_t",
                                                          "_ZnamSt11align_val_t",
                                                          "_ZnwmSt11align_val_tRKSt9nothrow_t",
                                                          "_ZnamSt11align_val_tRKSt9nothrow_t",
                                                          "_ZdlPv",
                                                          "_ZdaPv",
                                                          "_ZdlPvRKSt9nothrow_t",
                                                          "_ZdaPvRKSt9nothrow_t",
                                                          "_ZdlPvm",
                                                          "_ZdaPvm",
                                                          "_ZdlPvSt11align_val_t",
                                                          "_ZdaPvSt11align_val_t",
                                                          "_ZdlPvSt11align_val_tRKSt9nothrow_t",
                                                          "_ZdaPvSt11align_val_tRKSt9nothrow_t",
                                                          "_ZdlPvmSt11align_val_t",
                                                          "_ZdaPvmSt11align_val_t"};

enum class Owner : uint8_t { kUnresolved, kNobody, kRuntime, kAllocator };

// Written before the first constructor that could start a thread returns, or with the same values again.
std::array<void*, kFormCount> definitions;
std::array<Owner, kFormCount> owners;

[[gnu::always_inline]] inline Owner OwnerOf(Form form) {
  if (owners[form] == Owner::kUnresolved) [[unlikely]]
    ResolveOperators();
  return owners[form];
}

// Only the real runtime can call the new_handler and throw bad_alloc.
template <typename... Rest>
[[gnu::noinline]] void* AskLoadedRuntime(Form form, size_t size, Rest... rest) {
  for (const char* name : {"libstdc++.so.6", "libc++abi.so.1", "libc++.so.1"}) {
    void* (*function)(size_t, Rest...) = nullptr;
    void* runtime = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (runtime != nullptr && Lookup(runtime, kSymbols[form], function)) return function(size, rest...);
  }
  if (form == kNew || form == kNewAligned) std::abort();
  return nullptr;
}

void* Plain(size_t size) { return std::malloc(size != 0 ? size : 1); }
void* Aligned(size_t size, Align alignment) {
  void* block = nullptr;
  return posix_memalign(&block, std::max(static_cast<size_t>(alignment), sizeof block), size != 0 ? size : 1) == 0
             ? block
             : nullptr;
}

// `standard` does the form's work where nobody else defines it.
template <Form kForm, typename... Rest, typename Standard>
[[gnu::always_inline]] inline void* New(Standard standard, size_t size, std::type_identity_t<Rest>... rest) {
  const Owner owner = OwnerOf(kForm);
  if (owner == Owner::kNobody) {
    void* block = standard();
    return block != nullptr ? block : AskLoadedRuntime<Rest...>(kForm, size, rest...);
  }
  const auto forward = [&] { return reinterpret_cast<void* (*)(size_t, Rest...)>(definitions[kForm])(size, rest...); };
  return owner == Owner::kRuntime ? forward() : CountOnce(size, ledger::Kind::kHeap, forward);
}

template <Form kForm, typename... Rest>
[[gnu::always_inline]] inline void Delete(void* block, std::type_identity_t<Rest>... rest) {
  const Owner owner = OwnerOf(kForm);
  if (owner == Owner::kNobody) {
    // Like the runtime's, the other forms go through the plain one, which the program may have replaced.
    if constexpr (kForm == kDelete || kForm >= kDeleteAligned) return std::free(block);
    return ::operator delete(block);
  }
  if (owner == Owner::kAllocator && MayBeSampled(block)) ForgetBlock(block);
  reinterpret_cast<void (*)(void*, Rest...)>(definitions[kForm])(block, rest...);
}

}  // namespace

void ResolveOperators() {
  if (owners[kNew] != Owner::kUnresolved) return;
  const Module allocator = ModuleOf(next::malloc::Resolve());
  const bool anybody = Lookup(RTLD_NEXT, kSymbols[kNew], definitions[kNew]);
  for (size_t form = kFormCount; form-- > 0;) {
    if (!anybody || !Lookup(RTLD_NEXT, kSymbols[form], definitions[form])) {
      owners[form] = Owner::kNobody;
    } else {
      owners[form] =
          allocator.Holds(reinterpret_cast<uintptr_t>(definitions[form])) ? Owner::kAllocator : Owner::kRuntime;
    }
  }
  dlerror();
}

void WithdrawUnneededOperators() {
  if (owners[kNew] == Owner::kNobody) WithdrawOwnSymbols({"_Znw", "_Zna", "_Zdl", "_Zda"});
}

}  // namespace memcreep::shim

using namespace memcreep::shim;  // NOLINT(google-build-using-namespace): the operators must be global.

MEMCREEP_HOOK void* operator new(size_t size) {
  return New<kNew>([=] { return Plain(size); }, size);
}
MEMCREEP_HOOK void* operator new[](size_t size) {
  return New<kNewArray>([=] { return ::operator new(size); }, size);
}
MEMCREEP_HOOK void* operator new(size_t size, NoThrow tag) noexcept {
  return New<kNewNoThrow, NoThrow>([=] { return Plain(size); }, size, tag);
}
MEMCREEP_HOOK void* operator new[](size_t size, NoThrow tag) noexcept {
  return New<kNewArrayNoThrow, NoThrow>([=] { return Plain(size); }, size, tag);
}
MEMCREEP_HOOK void* operator new(size_t size, Align align) {
  return New<kNewAligned, Align>([=] { return Aligned(size, align); }, size, align);
}
MEMCREEP_HOOK void* operator new[](size_t size, Align align) {
  return New<kNewArrayAligned, Align>([=] { return ::operator new(size, align); }, size, align);
}
MEMCREEP_HOOK void* operator new(size_t size, Align align, NoThrow tag) noexcept {
  return New<kNewAlignedNoThrow, Align, NoThrow>([=] { return Aligned(size, align); }, size, align, tag);
}
MEMCREEP_HOOK void* operator new[](size_t size, Align align, NoThrow tag) noexcept {
  return New<kNewArrayAlignedNoThrow, Align, NoThrow>([=] { return Aligned(size, align); }, size, align, tag);
}

MEMCREEP_HOOK void operator delete(void* block) noexcept { Delete<kDelete>(block); }
MEMCREEP_HOOK void operator delete[](void* block) noexcept { Delete<kDeleteArray>(block); }
MEMCREEP_HOOK void operator delete(void* block, NoThrow tag) noexcept { Delete<kDeleteNoThrow, NoThrow>(block, tag); }
MEMCREEP_HOOK void operator delete[](void* block, NoThrow tag) noexcept {
  Delete<kDeleteArrayNoThrow, NoThrow>(block, tag);
}
MEMCREEP_HOOK void operator delete(void* block, size_t size) noexcept { Delete<kDeleteSized, size_t>(block, size); }
MEMCREEP_HOOK void operator delete[](void* block, size_t size) noexcept {
  Delete<kDeleteArraySized, size_t>(block, size);
}
MEMCREEP_HOOK void operator delete(void* block, Align align) noexcept { Delete<kDeleteAligned, Align>(block, align); }
MEMCREEP_HOOK void operator delete[](void* block, Align align) noexcept {
  Delete<kDeleteArrayAligned, Align>(block, align);
}
MEMCREEP_HOOK void operator delete(void* block, Align align, NoThrow tag) noexcept {
  Delete<kDeleteAlignedNoThrow, Align, NoThrow>(block, align, tag);
}
MEMCREEP_HOOK void operator delete[](void* block, Align align, NoThrow tag) noexcept {
  Delete<kDeleteArrayAlignedNoThrow, Align, NoThrow>(block, align, tag);
}
MEMCREEP_HOOK void operator delete(void* block, size_t size, Align align) noexcept {
  Delete<kDeleteSizedAligned, size_t, Align>(block, size, align);
}
MEMCREEP_HOOK void operator delete[](void* block, size_t size, Align align) noexcept {
  Delete<kDeleteArraySizedAligned, size_t, Align>(block, size, align);
}
