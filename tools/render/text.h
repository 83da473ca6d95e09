// The report for a terminal.
#pragma once

#include "core/model/report.h"
#include "tools/render/terminal.h"

namespace memcreep {

std::string RenderText(const Report& report, Style style);

// The first screen alone, for the end of `run`.
std::string RenderSummary(const Report& report, Style style);

}  // namespace memcreep
