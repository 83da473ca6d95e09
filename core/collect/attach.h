// Records a job that was started without memcreep, from outside. Nothing is injected into it, and nothing stops it.
#pragma once

#include "absl/status/statusor.h"
#include "core/kernel/kernel.h"
#include "core/ledger/directory.h"
#include "core/recording/journal.pb.h"

namespace memcreep {

// Fails, with a sentence for the user, unless the process is there and its pages may be listed or it is the caller's.
absl::StatusOr<journal::Launch> PrepareToAttach(const Kernel& kernel, uint32_t pid);

// Returns when the job has ended, the time is up, or SIGINT, SIGTERM or SIGHUP has come.
void RecordAttached(const journal::Launch& launch, const ledger::Place& place, std::optional<Duration> length);

}  // namespace memcreep
