// The verdict on one working span, and the findings about how its floors change.
#pragma once

#include "core/diagnose/evidence.h"

namespace memcreep {

Diagnosis DiagnoseGrowth(const Books& books, const WorkingSpan& span, const Subject& subject);

}  // namespace memcreep
