// Reads the count of Lightning's training loop, whose rich progress bar shows nothing when it is redirected.
//
// Before the loop calls one of the module's hooks, it asks `callable` about it. That is a moment at which the thread
// holds the GIL and may use Python's API, and the hook leads to the trainer.
#pragma once

#include <cstdint>
#include <optional>

namespace memcreep::shim {

struct LoopCount {
  bool is_epoch;  // Otherwise a step.
  int64_t number;
  int64_t last;  // The number that it will end on, or 0.
};

// Call once, where dlsym is safe. Returns false if this interpreter lacks something.
bool PrepareLightningLoop();

// `object` is what `callable` was asked about. It returns at once for anything but a bound method.
std::optional<LoopCount> ReadLightningLoop(uintptr_t object);

}  // namespace memcreep::shim
