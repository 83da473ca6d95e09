// What changed between two runs, for `diff` and for `check --baseline`.
#pragma once

#include "core/gate/compare.h"
#include "tools/render/tables.h"
#include "tools/render/terminal.h"

namespace memcreep {

// Those that have something to show.
std::vector<Table> ComparisonTables(const Comparison& comparison);

std::string RenderComparisonText(const Comparison& comparison, Style style);
std::string RenderComparisonMarkdown(const Comparison& comparison);
std::string RenderComparisonJson(const Comparison& comparison);

}  // namespace memcreep
