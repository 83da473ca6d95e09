// Asks libunwind how to step out of one instruction's frame, and packs the answer so that it can be cached.
//
// libunwind never sees the job's stack. It is given made-up registers over a made-up stack whose every word tells its
// own address, and the rule is read off the registers that come back. Wrong unwind tables therefore cannot make it
// fault, and it needs neither its validating pipe nor the loader's lock.
#pragma once

#include <cstdint>

namespace memcreep::shim {

struct UnwindRule {
  enum Base : uint8_t {
    kUnknown,    // Nothing has been learnt. This is the all-zero rule.
    kOutermost,  // The stack ends here, or its rule is none of the forms below.
    kStackPointer,
    kFramePointer,
    kSavedAtFramePointer,  // A function that realigns its stack.
    kSignalFrame,          // The registers are in the ucontext_t at the stack pointer.
  };
  enum Saved : uint8_t { kUnchanged, kBelowCallerStack, kAtFramePointer };

  int32_t offset : 30;  // From `base` to the caller's stack pointer. The return address is the word below that.
  uint32_t in_shim : 1;
  uint32_t in_python_eval : 1;
  int16_t frame_pointer_offset;
  Base base;
  Saved frame_pointer;
};
static_assert(sizeof(UnwindRule) == sizeof(uint64_t));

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
