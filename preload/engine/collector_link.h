// How a watched process sees to it that there is a collector.
#pragma once

namespace memcreep::shim {

// Whether a detached collector would come back to this process as a child, or would use up its new pid namespace.
bool WouldAdoptCollector();

// Returns whether one runs now. This process's ledger must exist already.
bool StartCollector();

bool IsRecordingThere();

// A daemon or a background command can begin to record just after the collector saw the last process end and removed
// the ledgers' directory. Returns false if the recording itself is gone, or the directory was not made in this
// namespace.
bool RemakeLedgersDirectory();

}  // namespace memcreep::shim
