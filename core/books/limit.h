// The memory limit that a host's part of the job runs under.
#pragma once

#include "core/model/books.h"
#include "core/recording/recording.h"

namespace memcreep {

Limit EnforcedLimit(const HostRecording& host);

// The --limit of the latest `run` that was given one.
std::optional<int64_t> LimitOfRun(const Recording& recording);

}  // namespace memcreep
