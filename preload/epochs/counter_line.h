// Finds what a log line counts, other than epochs: "iter 100", "total_timesteps | 1000", a bar's "120/500". Pure.
// A single line cannot tell a counter from a setting or a measurement, so these are only candidates.
#pragma once

#include <optional>

#include "preload/epochs/sighting.h"

namespace memcreep::shim {

// Returns the first from offset `at` on, and moves `at` past it. While the line is not `complete`, `at` stops at a
// number that the next write could extend.
std::optional<Sighting> NextCounter(std::string_view line, size_t& at, bool complete);

// "step" for "Steps" or "global_step", and otherwise the word itself, in the singular.
std::string_view UnitOfWord(std::string_view word);

// Whether the line looks like a record of JSON or CSV.
bool IsData(std::string_view line);

}  // namespace memcreep::shim
