// Where the command finds the files that belong to it, relative to itself, so that an install can be moved.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace memcreep {

std::filesystem::path CommandPath();

// A path that LD_PRELOAD can take.
absl::StatusOr<std::filesystem::path> ShimPath();

// The copy of mimalloc that the command itself runs on.
absl::StatusOr<std::filesystem::path> MimallocPath();

}  // namespace memcreep
