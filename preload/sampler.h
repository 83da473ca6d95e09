// Which allocations are sampled, and what each sample weighs. docs/sampling.md has the maths in full.
//
// Think of the bytes that a thread allocates as a line, with points scattered on it T bytes apart on average. A block
// of s bytes is sampled when it covers a point, which happens with p = 1 - exp(-s/T), and it then stands for s/p bytes.
// With T = 512 KiB:
//
//   s = 64 B      p = 0.00012    weight 512 KiB
//   s = 512 KiB   p = 0.63       weight 810 KiB
//   s = 4 MiB     p = 0.9997     weight 4.001 MiB
//
// The gaps are exponential, which has no memory: a countdown may be drawn anew at any time, with any T, without bias.
#pragma once

#include <cstdint>

namespace memcreep::shim {

// The bytes to let pass before the next sample. A period of 1 samples everything.
uint64_t DrawGap(uint64_t& random_state, uint64_t period);

uint64_t SampleWeight(uint64_t size, uint64_t period);

}  // namespace memcreep::shim
