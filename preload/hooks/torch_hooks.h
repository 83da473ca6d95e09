// Where PyTorch has a mimalloc linked in, its tensors pass through no malloc. But its libraries reach the two functions
// in front of that allocator by name, so those are hooked.
#pragma once

#include "preload/os/modules.h"

namespace memcreep::shim {

// Whether this is the library whose blocks are being sampled that way.
bool IsTorchsAllocator(const Module& module);

}  // namespace memcreep::shim
