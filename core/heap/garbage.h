// Finds the objects that only reference cycles hold, as the cycle collector would: of those that the walk has not
// reached, it takes their references to each other off their counts. An edge that it misses only makes less garbage.
#pragma once

#include "core/heap/walk.h"

namespace memcreep::heap {

// Walks them, from a root of their own.
void WalkGarbage(Objects& objects, const Interpreter& interpreter, const std::vector<Module>& modules, Walk& walk,
                 size_t most);

}  // namespace memcreep::heap
