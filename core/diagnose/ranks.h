// Sets the ranks of a distributed job beside each other.
#pragma once

#include "core/model/assessment.h"

namespace memcreep {

// Sorts them, and flags those that differ from the rest.
std::vector<Rank> FlagOddRanks(std::vector<Rank> ranks);

// Adds the growth that only single ranks show, and says of each of the job's findings which ranks have it.
Diagnosis JoinRanks(Diagnosis job, const std::vector<Rank>& ranks);

}  // namespace memcreep
