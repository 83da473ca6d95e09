// Asks libunwind how to step out of one instruction's frame, and packs the answer so that it can be cached.
//
// libunwind never sees the job's stack. It is given made-up registers over a made-up stack whose every word tells its
// own address, and the rule is read off the registers that come back. Wrong unwind tables therefore cannot make it
// fault, and it needs neither its validating pipe nor the loader's lock.
#pragma once

#include "preload/arch/arch.h"

namespace memcreep::shim {

using arch::UnwindRule;

// Call once, where malloc is safe. `python_eval` is the address of the interpreter's loop, or 0.
void PrepareUnwindRules(uintptr_t python_eval);

// `address` lies inside the instruction. The rule is kUnknown if another thread holds libunwind for too long.
UnwindRule LearnUnwindRule(uintptr_t address);

// Around a fork, so that the child does not inherit libunwind's locks held.
bool PauseUnwindLearning();
void ResumeUnwindLearning();

// Whether the shim has called libunwind on this thread, and it has not yet returned.
bool IsInsideLibunwind();

}  // namespace memcreep::shim
