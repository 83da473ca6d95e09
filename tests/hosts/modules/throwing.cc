// Brings the C++ runtime in late, as an extension module does under Python.
#include <unwind.h>

#include <new>

#include "tests/hosts/host.h"

extern "C" void Exercise() {
  static int handled = 0;
  std::set_new_handler([] {
    ++handled;
    std::set_new_handler(nullptr);
  });
  try {
    ::operator delete(host::Opaque(::operator new(host::Opaque(SIZE_MAX / 4))));
  } catch (const std::bad_alloc&) {
    ++handled;
  }
  Dl_info unwinder{};
  dladdr(reinterpret_cast<void*>(&_Unwind_RaiseException), &unwinder);
  MUST(handled == 2 && strstr(unwinder.dli_fname, "libgcc_s") != nullptr);
}
