// Findings about what a job holds rather than how that changes: peaks, page cache, and copies that do not pile up.
#pragma once

#include "core/diagnose/scope.h"

namespace memcreep {

void DiagnoseLevels(const Scope& scope, Diagnosis& diagnosis);

std::optional<Finding> FindOversubscription(const Books& books);

}  // namespace memcreep
