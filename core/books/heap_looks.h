// The journal's looks at Python heaps, in the report's terms.
#pragma once

#include "core/books/stack_catalog.h"

namespace memcreep {

// Adds a host's to the books, whose directory is known.
void AddHeapLooks(const HostRecording& host, StackCatalog& catalog, Books& books);

}  // namespace memcreep
