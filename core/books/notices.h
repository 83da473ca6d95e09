// What could not be seen, or was degraded.
#pragma once

#include "core/books/story.h"

namespace memcreep {

// Whether the shim saw the allocations of the process that matters.
bool WasWatched(const Story& story);

void AddNotices(const Story& story, Report& report);
void AddChangedFiles(Report& report);

}  // namespace memcreep
