// Finds a job that keeps far more threads busy than it has CPUs for.
#pragma once

#include "core/books/story.h"

namespace memcreep {

std::optional<Crowding> MeasureCrowding(const Story& story, StackCatalog& catalog);

}  // namespace memcreep
