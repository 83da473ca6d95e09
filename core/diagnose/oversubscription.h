// Finds a job that keeps far more threads busy than it has CPUs for.
#pragma once

#include "core/books/story.h"

namespace memcreep {

std::optional<Finding> FindOversubscription(const Story& story, StackCatalog& catalog, const Report& report);

}  // namespace memcreep
