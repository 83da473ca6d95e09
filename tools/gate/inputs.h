// The files that `check` and `diff` are given.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "core/gate/digest.h"

namespace memcreep {

// From the text of `memcreep report --format json`.
absl::StatusOr<Digest> ParseDigest(std::string_view json);

// From a JSON report, or from a recording.
absl::StatusOr<Digest> OpenDigest(const std::filesystem::path& path);

absl::StatusOr<std::vector<std::string>> OpenSuppressions(const std::filesystem::path& path);

}  // namespace memcreep
