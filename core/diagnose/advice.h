// What to change, as one table of rules over a finding's cause and the library frames in its stacks.
#pragma once

#include <span>

#include "core/model/report.h"

namespace memcreep {

// Never looks at the names in the user's own code.
std::string Advise(const Finding& finding, std::span<const StackIndex> stacks, const Catalog& catalog);

}  // namespace memcreep
