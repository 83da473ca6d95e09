// The last resorts, for targets that no decoding reaches. Every word that looks like a pointer is taken for one.
#pragma once

#include "core/heap/walk.h"

namespace memcreep::heap {

// Scans native blocks from the Python objects that wrap them, from modules' static data and from threads' own storage.
// It needs glibc's malloc, for the blocks' bounds.
void ScanNativeBlocks(Objects& objects, const Interpreter& interpreter, Walk& walk, Targets& targets);

// Sweeps all private memory for pointers to what is still unreached. Stale pointers lead to some blocks that are lost,
// so a site's blocks are judged together.
void FindLost(Memory& memory, Targets& targets);

}  // namespace memcreep::heap
