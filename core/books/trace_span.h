// Fills in the series of a working span.
#pragma once

#include "core/books/span_readings.h"

namespace memcreep {

WorkingSpan TraceSpan(const Story& story, const StartUp& start_up, SpanReadings chosen, StackCatalog& catalog);

}  // namespace memcreep
