// The one line that `run` prints while the job goes on.
#pragma once

#include "core/model/report.h"

namespace memcreep {

// The line to print, or nothing while the limit is out of the job's reach.
std::optional<std::string> WarningFor(const Report& report);

}  // namespace memcreep
