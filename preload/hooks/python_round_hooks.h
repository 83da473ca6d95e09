// Rounds from inside Python: its text files' writes as they happen, before any buffer, and Lightning's loop.
#pragma once

#include <cstddef>

namespace memcreep::shim {

// Call once, before the interpreter starts.
void WrapPythonOutput();

// For the hook on `write`: how many of the first bytes that have just been written were heard as text already.
size_t TakeHeardBytes(int fd, size_t written);

}  // namespace memcreep::shim
