// Turns a finished walk into the holders that the journal keeps.
#pragma once

#include "core/heap/descent.h"
#include "core/heap/graphs.h"
#include "core/recording/journal.pb.h"

namespace memcreep::heap {

// Each of `targets` is in one of the holders.
void AddHolders(Objects& objects, const Walk& walk, Graphs& graphs, const std::vector<Module>& modules,
                const std::vector<Target>& targets, journal::HeapLook& look);

// The same for one pile. A holder of the kind UNREACHED if it can no longer be named.
journal::Holder HolderOf(Objects& objects, const Walk& walk, Graphs& graphs, const std::vector<Module>& modules,
                         const Pile& pile);

}  // namespace memcreep::heap
