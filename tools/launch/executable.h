// What can be told about a program before it is started.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace memcreep {

// Searches PATH as the shell does. NotFound if there is no such program, PermissionDenied if it cannot be run.
absl::StatusOr<std::filesystem::path> FindExecutable(const std::string& name);

// Such a program has no loader, so nothing can be preloaded into it.
bool IsStaticallyLinked(const std::filesystem::path& path);

}  // namespace memcreep
