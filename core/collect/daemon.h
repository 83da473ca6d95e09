#pragma once

#include <filesystem>

namespace memcreep {

// The collector's process: runs until the job is over. `lock` is the locked directory of ledgers.
void RunCollector(const std::filesystem::path& recording, const std::filesystem::path& ledgers, int lock);

}  // namespace memcreep
