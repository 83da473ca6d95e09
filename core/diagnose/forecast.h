// When one host's peaks will reach its limit, and how much the whole run needs.
#pragma once

#include "core/books/story.h"
#include "core/diagnose/analyze.h"
#include "core/diagnose/series.h"

namespace memcreep {

// Only the limit.
Forecast LimitOf(const HostRecording& host, const Question& question);

Forecast MakeForecast(const Story& story, const Scope& scope, const Diagnosis& diagnosis, const Ending& ending,
                      const Question& question);

}  // namespace memcreep
