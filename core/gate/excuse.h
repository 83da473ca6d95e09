// Judges a job again as if the stacks that suppressions name had held nothing. Dropping findings would not do: one line
// can have a known leak and a new one beneath it, and the total's rate must lose the known one too.
#pragma once

#include "core/model/report.h"

namespace memcreep {

struct SuppressionUse {
  std::string pattern;
  int64_t bytes = 0;  // What its stacks gained between the first and the last judged floor. 0 if it is unused.
};

// Replaces `report.diagnosis`. A stack counts for the first pattern that matches it.
std::vector<SuppressionUse> ExcuseSuppressed(const std::vector<std::string>& patterns, Report& report);

}  // namespace memcreep
