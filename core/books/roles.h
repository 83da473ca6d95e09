// Sorts a host's processes into groups: mains, their workers, and helpers.
#pragma once

#include "core/books/boundaries.h"
#include "core/books/stack_catalog.h"

namespace memcreep {

using ProcessSizes = absl::flat_hash_map<uint64_t, uint64_t>;

// The most anonymous memory that each process had of its own.
ProcessSizes MeasureProcesses(const HostRecording& host);

struct Roles {
  absl::flat_hash_map<uint64_t, size_t> index;  // Of each process in Report::processes.
  std::vector<uint64_t> mains;                  // Oldest first.
};

// Adds the host's processes and groups to the report. Times count from `origin_ns`.
Roles AssignRoles(const HostRecording& host, const Boundaries& boundaries, const ProcessSizes& sizes, int64_t origin_ns,
                  StackCatalog& catalog, Report& report);

inline double Seconds(int64_t time_ns, int64_t origin_ns) {
  return (static_cast<double>(time_ns) - static_cast<double>(origin_ns)) / 1e9;
}

}  // namespace memcreep
