// Fills in the series of a working span.
#pragma once

#include "core/books/span_readings.h"

namespace memcreep {

WorkingSpan TraceSpan(const Story& story, const Bookends& bookends, SpanReadings chosen, StackCatalog& catalog);

}  // namespace memcreep
