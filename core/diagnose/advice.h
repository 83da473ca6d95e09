// Chooses a finding's advice by the evidence: its holder's type, the kept objects' type, and the frames that allocate.
#pragma once

#include "core/model/report.h"

namespace memcreep {

// Never looks at the names in the user's own code, or at what was merely being imported.
std::string Advise(const Finding& finding, const Catalog& catalog);

}  // namespace memcreep
