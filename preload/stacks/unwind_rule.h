// Finds out how to step out of one instruction's frame, in a form that can be cached.
#pragma once

#include "preload/arch/arch.h"

namespace memcreep::shim {

using arch::UnwindRule;

// Call once, where malloc is safe. `python_eval` is the address of the interpreter's loop, or 0.
void PrepareUnwindRules(uintptr_t python_eval);

// `address` lies inside the instruction. The rule is kUnknown if another thread takes too long over its own.
UnwindRule LearnUnwindRule(uintptr_t address);

// Around a fork, so that the child does not inherit libunwind's locks held.
bool PauseUnwindLearning();
void ResumeUnwindLearning();

// Whether the shim has called libunwind on this thread, and it has not yet returned.
bool IsInsideLibunwind();

}  // namespace memcreep::shim
