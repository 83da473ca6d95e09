// The tightest limits on a process: its cgroup's and every ancestor's, in v1 or v2, and the machine's.
#pragma once

#include <filesystem>

#include "core/recording/journal.pb.h"

namespace memcreep {

// `root` stands for "/", so that tests can use a tree of their own.
journal::Limits ReadLimits(uint32_t pid, const std::filesystem::path& root = "/");

}  // namespace memcreep
