// Folds in a ledger that no collector has: that of a running process, or one left behind when the collector died.
#pragma once

#include "core/ledger/view.h"
#include "core/recording/recording.h"

namespace memcreep {

// `host` must be sorted, and needs sorting again afterwards.
void FoldLeftoverLedger(const ledger::View& view, bool live, HostRecording& host, Recording& recording);

}  // namespace memcreep
