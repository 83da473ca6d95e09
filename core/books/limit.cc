#include "core/books/limit.h"

#include <algorithm>

namespace memcreep {

Limit EnforcedLimit(const HostRecording& host) {
  // Once the job has gone, the limits that are read are the collector's own, which can only be looser.
  const auto tightest = std::ranges::min_element(host.limits, {}, &journal::Limits::memory_bytes);
  if (tightest == host.limits.end() || tightest->memory_bytes() == 0) return {};
  const auto bounded = [](uint64_t bytes) {
    return static_cast<int64_t>(std::min<uint64_t>(bytes, uint64_t{1} << 60));
  };
  const int64_t swap = bounded(tightest->swap_bytes());
  return {bounded(tightest->memory_bytes()) + swap, tightest->source(), swap};
}

std::optional<int64_t> LimitOfRun(const Recording& recording) {
  const journal::Launch* latest = nullptr;
  const auto end_of = [](const journal::Launch& launch) {
    return launch.ended_ns() != 0 ? launch.ended_ns() : INT64_MAX;
  };
  for (const auto& [key, host] : recording.hosts) {
    for (const auto& [pid, launch] : host.launches) {
      if (launch.limit_bytes() > 0 && (latest == nullptr || end_of(launch) > end_of(*latest))) latest = &launch;
    }
  }
  return latest != nullptr ? std::optional(latest->limit_bytes()) : std::nullopt;
}

}  // namespace memcreep
