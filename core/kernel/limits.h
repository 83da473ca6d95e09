// The tightest limits on a process: its cgroup's and every ancestor's, in v1 or v2, and the machine's.
#pragma once

#include "core/kernel/kernel.h"
#include "core/recording/journal.pb.h"

namespace memcreep {

// `process` is its directory in /proc.
journal::Limits ReadLimits(const Kernel& kernel = RealKernel(), const std::string& process = "/proc/self");

}  // namespace memcreep
