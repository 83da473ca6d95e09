// The one line that `run` prints while the job goes on.
#pragma once

#include <set>

#include "core/model/report.h"

namespace memcreep {

struct Warning {
  std::string line;
  std::string subject;  // The same for warnings about the same growth.
};

// Nothing while the limit is out of the job's reach, or while one of the `known` subjects still grows.
std::optional<Warning> WarningFor(const Report& report, const std::set<std::string>& known);

}  // namespace memcreep
