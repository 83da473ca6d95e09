// Joins the hosts of a distributed job. Epochs are matched by number, so the hosts' clocks never matter.
#pragma once

#include <span>

#include "core/books/story.h"

namespace memcreep {

void AddBalance(Balance& sum, const Balance& more);

// Begins a new life at each restart of one of the host's ranks, whether or not that rank marks the epochs. A restart
// gives memory back, which would hide a leak if floors on both sides of it were compared.
void SplitLivesAtRestarts(Story& story, const Report& report);

// Joins what a host's ranks hold at the same stack, once each rank has been judged. A job of many hosts would
// otherwise keep every stack of every rank for every epoch.
void PoolShares(Story& story, const Report& report);

// The first story's epochs, with the others' memory added. An epoch keeps its floor only if it has one everywhere.
std::vector<Epoch> MergeEpochs(const std::vector<const Story*>& stories);

// Flags the ranks that differ from the rest, and says of each of the job's findings which ranks have it.
void CompareRanks(Report& report);

}  // namespace memcreep
