#pragma once

#include <string_view>

#include "core/ledger/rounds.h"

namespace memcreep::shim {

// One value of something that the job counts.
struct Sighting {
  int64_t number = 0;
  int64_t planned = 0;    // The 10 of "Epoch 4/10", or 0.
  uint64_t sequence = 0;  // The same for all the values of one counter.
  ledger::Form form = ledger::Form::kEpoch;
  std::string_view unit = "epoch";  // In the singular and in any case. It may point into the line.
};

}  // namespace memcreep::shim
