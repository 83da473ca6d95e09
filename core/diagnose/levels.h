// Findings about what a job holds rather than how that changes: peaks, page cache, and copies that do not pile up.
#pragma once

#include "core/diagnose/series.h"

namespace memcreep {

// `opening` and `startup_peak` may be null.
void DiagnoseLevels(const Scope& scope, const Balance* opening, const Balance* startup_peak, Diagnosis& diagnosis);

std::optional<Finding> FindOversubscription(const Books& books);

}  // namespace memcreep
