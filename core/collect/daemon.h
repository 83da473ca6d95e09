#pragma once

#include <filesystem>

namespace memcreep {

// The collector's process: runs until the job is over. It is given the recording and its ledgers as they are called at
// the start, and the locked directory of ledgers.
void RunCollector(const std::filesystem::path& first_name, const std::filesystem::path& first_ledgers, int lock);

// Removes the ledgers' directory, unless a newcomer has put a ledger or a hold there and found the lock still taken.
bool LeaveLedgers(const std::filesystem::path& recording, const std::filesystem::path& ledgers, int lock);

// The soft limits that a collector inherits are not meant for it. Nor is the umask.
void LiftOwnLimits();

}  // namespace memcreep
