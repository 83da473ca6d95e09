// Samples Python's small objects, which never reach malloc, by wrapping the interpreter's MEM and OBJ allocators.
#pragma once

#include <cstdint>

namespace memcreep::shim {

// Call once, before the interpreter starts.
void WrapPythonAllocators();

// True when PYTHONMALLOC or -X dev put other allocators in their place.
bool PythonAllocatorsWereReplaced();

// Whether an anonymous mapping that `caller` made at `address` is a free-threaded build's heap.
bool IsPythonsMimalloc(uintptr_t caller, uintptr_t address, bool is_unreserved);

}  // namespace memcreep::shim
