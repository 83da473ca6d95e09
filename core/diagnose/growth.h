// The verdict, and the findings about how floors change: leaks, copying, fragmentation, steps and plateaus.
#pragma once

#include "core/diagnose/series.h"

namespace memcreep {

Diagnosis DiagnoseGrowth(const Scope& scope);

// A finding at `key`, with its stack, what it holds in `balance`, and advice.
Finding FindingAt(Cause cause, const SiteKey& key, const SiteGain& change, const Balance& balance, const Scope& scope);

}  // namespace memcreep
