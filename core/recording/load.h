// Opens recordings on disk: finished, killed or running.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "core/base/system.h"
#include "core/recording/recording.h"

namespace memcreep {

// Several directories are read as the hosts of one job.
absl::StatusOr<Recording> LoadRecording(std::span<const std::filesystem::path> directories);

// The one that was started last comes first.
std::vector<std::filesystem::path> RecordingsIn(const std::filesystem::path& parent);
absl::StatusOr<std::filesystem::path> NewestRecording(const std::filesystem::path& parent);

// Waits while a collector is finishing a job that has ended. Returns at once while the job runs.
void AwaitCollector(const std::filesystem::path& directory, Duration patience);

}  // namespace memcreep
