// Reads off a stack what is being allocated, and what the job was doing.
#pragma once

#include <span>

#include "core/model/catalog.h"

namespace memcreep {

// The frames that the site called, the innermost first. A framework that called the site says nothing of what it made.
std::span<const FrameIndex> CalledFrames(const Stack& stack, const Catalog& catalog);

// Of those, the innermost that is no mere go-between: in Python if there is one, else in native code.
std::optional<FrameIndex> LibrarySiteOf(const Stack& stack, const Catalog& catalog);

// Such as "evaluation", by the names of the Python functions. Empty if they do not say.
std::string ActivityOf(const Stack& stack, const Catalog& catalog);

}  // namespace memcreep
