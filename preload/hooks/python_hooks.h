// Samples Python's small objects, which never reach malloc, by wrapping the interpreter's MEM and OBJ allocators.
#pragma once

namespace memcreep::shim {

// Call once, before the interpreter starts.
void WrapPythonAllocators();

// True when PYTHONMALLOC or -X dev put other allocators in their place.
bool PythonAllocatorsWereReplaced();

}  // namespace memcreep::shim
