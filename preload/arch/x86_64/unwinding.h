#pragma once

#include <sys/ucontext.h>

#include "preload/arch/x86_64/instructions.h"

namespace memcreep::shim::arch {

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

// How many words below the caller's stack pointer the return address lies.
inline constexpr bool kIsReturnDepthFixed = true;
constexpr uint32_t ReturnDepth(UnwindRule /*rule*/) { return 1; }

// The unwind tables describe a signal's frame, so it need not be told by its code.
inline constexpr uint64_t kSignalReturnCode = 0;

// The caller's registers. Its `ip` is 0 where the stack ends.
template <typename StackReader>
Registers Step(const Registers& at, UnwindRule rule, StackReader& stack) {
  Registers caller{0, 0, at.bp};
  if (rule.base == UnwindRule::kStackPointer) [[likely]] {
    caller.sp = at.sp + rule.offset;
  } else if (rule.base == UnwindRule::kFramePointer) {
    caller.sp = at.bp + rule.offset;
  } else if (rule.base == UnwindRule::kSavedAtFramePointer) {
    caller.sp = stack.Read(at.bp + rule.offset);
  } else if (rule.base == UnwindRule::kSignalFrame) {
    const auto saved = [&](size_t name) { return stack.Read(at.sp + offsetof(ucontext_t, uc_mcontext) + 8 * name); };
    // The interrupted instruction is no return address, so the step back into the call is undone.
    return {saved(REG_RIP) + 1, saved(REG_RSP), saved(REG_RBP)};
  }
  if (caller.sp <= at.sp) return {};
  caller.ip = stack.Read(caller.sp - 8);
  if (rule.frame_pointer != UnwindRule::kUnchanged) {
    const uintptr_t origin = rule.frame_pointer == UnwindRule::kAtFramePointer ? at.bp : caller.sp;
    caller.bp = stack.Read(origin + rule.frame_pointer_offset);
  }
  return caller;
}

}  // namespace memcreep::shim::arch
