#pragma once

#include <filesystem>

namespace memcreep {

// The collector's process: runs until the job is over. It is given the recording and its ledgers as they are called at
// the start, and the locked directory of ledgers.
void RunCollector(const std::filesystem::path& first_name, const std::filesystem::path& first_ledgers, int lock);

}  // namespace memcreep
