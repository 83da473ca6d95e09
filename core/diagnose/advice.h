// What to change, as one table of rules over a finding's cause and the library frames in its stacks.
#pragma once

#include "core/model/report.h"

namespace memcreep {

// Never looks at the names in the user's own code.
std::string Advise(const Finding& finding, const Catalog& catalog);

}  // namespace memcreep
