#include "preload/stacks/unwinder.h"

#include <unwind.h>

#include <catch2/catch.hpp>

#include "preload/os/modules.h"

namespace shim = memcreep::shim;

TEST_CASE("walking the link map finds the same modules as glibc") {
  shim::PrepareModules();
  for (const uintptr_t address :
       {reinterpret_cast<uintptr_t>(&shim::Unwind), reinterpret_cast<uintptr_t>(&_Unwind_GetIP)}) {
    const shim::Module walked = shim::FindModuleInLinkMap(address).value();
    const shim::Module known = shim::FindModule(address).value();
    CHECK(std::tie(walked.bias, walked.eh_frame_header, walked.name) ==
          std::tie(known.bias, known.eh_frame_header, known.name));
    CHECK(shim::BuildId(walked).view().size() == 40);
  }
  CHECK_FALSE(shim::FindModuleInLinkMap(reinterpret_cast<uintptr_t>(__builtin_frame_address(0))));
}
