// What holds a finding's memory in a job that was attached to: the containers that gained while their process did.
#pragma once

#include "core/model/report.h"

namespace memcreep {

// The largest share first. Empty if no container accounts for enough.
std::vector<Holder> WeighedHoldersOf(const Finding& finding, const Books& books);

// Whether the heap was looked at, but too few times to see anything grow.
bool LacksWeighings(const Finding& finding, const Books& books);

}  // namespace memcreep
