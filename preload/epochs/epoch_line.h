// Recognises a log line that names an epoch. Pure: bytes in, a candidate out.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace memcreep::shim {

struct EpochLine {
  int64_t number;
  int64_t planned;    // The 10 of "Epoch 4/10", or 0.
  uint64_t sequence;  // The same for lines that say the same words before the number.
};

// `line` has no colour codes. While it is not `complete`, a number that the next write could extend is not accepted.
std::optional<EpochLine> ParseEpochLine(std::string_view line, std::string_view word, bool complete);

}  // namespace memcreep::shim
