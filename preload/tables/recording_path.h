// Paths into a recording that may be renamed while the job runs.
#pragma once

#include "core/ledger/directory.h"

namespace memcreep::shim {

// Call once. The place must last.
void FollowRenamesOf(const ledger::Place& place);

// `path` itself while that exists. Otherwise the same path through the collector's forwarding link, if there is one.
ledger::Path Relocated(std::string_view path);

// The collector watches the ledgers' directory with inotify, so touching a ledger wakes it without a descriptor.
void RingCollector(const char* ledger_path);

}  // namespace memcreep::shim
