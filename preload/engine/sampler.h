// Which allocations are sampled, and what each sample weighs. docs/sampling.md has the maths in full.
//
// Think of the bytes that a thread allocates as a line, with points scattered on it T bytes apart on average. A block
// of s bytes is sampled when it covers a point, which happens with p = 1 - exp(-s/T), and it then stands for s/p bytes.
// A block of 2T or more is always sampled, so the large tensors that make up most leaks are counted exactly.
// With T = 512 KiB:
//
//   s = 64 B      p = 0.00012    weight 512 KiB
//   s = 512 KiB   p = 0.63       weight 810 KiB
//   s = 1 MiB     p = 1          weight 1 MiB
//
// The gaps are exponential, which has no memory: a countdown may be drawn anew at any time, with any T, without bias.
#pragma once

#include <cstdint>

namespace memcreep::shim {

// The bytes to let pass before the next point. The countdown stays under 2T, so that every large block runs it out and
// the hooks need no test of the size.
struct Gap {
  uint64_t countdown;
  uint64_t beyond;  // From the countdown's end to the point.
  uint64_t period;  // What it was drawn with, or 0 if it was not drawn.
};

// A period of 1 samples everything.
Gap DrawGap(uint64_t& random_state, uint64_t period);

// Whether to sample the block that has just taken the countdown below zero.
bool IsSampled(const Gap& gap, uint64_t size);

uint64_t SampleWeight(uint64_t size, uint64_t period);

}  // namespace memcreep::shim
