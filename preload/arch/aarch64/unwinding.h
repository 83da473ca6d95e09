#pragma once

#include <sys/ucontext.h>

#include <csignal>

#include "preload/arch/aarch64/instructions.h"

namespace memcreep::shim::arch {

// Distances are in words.
struct UnwindRule {
  enum Base : uint8_t {
    kUnknown,    // Nothing has been learnt. This is the all-zero rule.
    kOutermost,  // The stack ends here, or its rule is none of the forms below.
    kStackPointer,
    kFramePointer,
    kSignalFrame,  // The registers are in the ucontext_t that follows the siginfo_t at the stack pointer.
  };
  static constexpr int kDistanceBits = 23;

  uint64_t size : kDistanceBits;          // From `base` up to the caller's stack pointer.
  uint64_t return_depth : kDistanceBits;  // From there down to the return address. 0 while that is in its register.
  uint64_t in_shim : 1;
  uint64_t in_python_eval : 1;
  int8_t frame_pointer_depth;  // From the return address down to the caller's frame pointer. 0 if that is unchanged.
  Base base;
};
static_assert(sizeof(UnwindRule) == sizeof(uint64_t));

// How many words below the caller's stack pointer the return address lies.
inline constexpr bool kIsReturnDepthFixed = false;
constexpr uint32_t ReturnDepth(UnwindRule rule) { return rule.return_depth; }

// A handler returns to `mov x8, __NR_rt_sigreturn; svc 0`, which no unwind table describes.
inline constexpr uint64_t kSignalReturnCode = 0xd400'0001'd280'1168;

// The caller's registers. Its `ip` is 0 where the stack ends.
template <typename StackReader>
Registers Step(const Registers& at, UnwindRule rule, StackReader& stack) {
  if (rule.base == UnwindRule::kSignalFrame) [[unlikely]] {
    const uintptr_t context = at.sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext);
    const auto saved = [&](size_t offset) { return stack.Read(context + offset); };
    // The interrupted instruction is no return address, so the step back into the call is undone.
    return {saved(offsetof(mcontext_t, pc)) + 1, saved(offsetof(mcontext_t, sp)), saved(offsetof(mcontext_t, regs[29])),
            saved(offsetof(mcontext_t, regs[30]))};
  }
  if (rule.base != UnwindRule::kStackPointer && rule.base != UnwindRule::kFramePointer) return {};
  const uintptr_t sp = (rule.base == UnwindRule::kStackPointer ? at.sp : at.fp) + 8 * uintptr_t{rule.size};
  if (rule.return_depth == 0) return sp >= at.sp ? Registers{WithoutSignature(at.link), sp, at.fp, 0} : Registers{};
  if (sp <= at.sp) return {};
  const uintptr_t slot = sp - 8 * uintptr_t{rule.return_depth};
  const uintptr_t fp =
      rule.frame_pointer_depth != 0 ? stack.Read(slot - 8 * intptr_t{rule.frame_pointer_depth}) : at.fp;
  return {WithoutSignature(stack.Read(slot)), sp, fp, 0};
}

}  // namespace memcreep::shim::arch
