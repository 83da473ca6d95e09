// Recognises a log line that names an epoch. Pure: bytes in, a candidate out.
#pragma once

#include <optional>

#include "preload/epochs/sighting.h"

namespace memcreep::shim {

// `line` has no colour codes. While it is not `complete`, a number that the next write could extend is not accepted.
// Lines that say the same words before the number have the same sequence.
std::optional<Sighting> ParseEpochLine(std::string_view line, std::string_view word, bool complete);

bool IsEpochWord(std::string_view word);

}  // namespace memcreep::shim
