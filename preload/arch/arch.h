// All that the shim knows of the processor. Each processor has a folder, which provides:
//
//   instructions.h     constants, system calls, the countdown, the floating-point mode, and the current registers
//   call_on_stack.cc   memcreep_call_on_stack, below
//   unwinding.h, .cc   what a rule for stepping out of a frame is, how it is applied, and ReadRule, below
//
// Hooks are declared without `...` where libc has it, so integer arguments must arrive in the same places either way.
#pragma once

#if defined(__x86_64__)
#include "preload/arch/x86_64/instructions.h"
#include "preload/arch/x86_64/unwinding.h"
#elif defined(__aarch64__)
#include "preload/arch/aarch64/instructions.h"
#include "preload/arch/aarch64/unwinding.h"
#else
#error "memcreep has no folder in preload/arch for this processor."
#endif

// Calls `function(argument)` on the stack that ends at `top`, in a way that unwinders can follow.
extern "C" void memcreep_call_on_stack(void* argument, void (*function)(void*), void* top);

namespace memcreep::shim::arch {

// A module's unwind tables. Nothing outside [begin, end) is read.
struct UnwindTables {
  uintptr_t begin, end;
  uintptr_t index;  // Pairs of 32-bit offsets from `origin`, sorted: a function, and its description.
  uint32_t count;
  uintptr_t origin;
};

struct FoundRule {
  UnwindRule rule{.base = UnwindRule::kOutermost};
  uintptr_t function = 0;
};

// Call once, where malloc is safe.
void PrepareToReadRules();

// How to step out of the frame of the instruction that holds `address`. One thread at a time. No stack is read.
FoundRule ReadRule(const UnwindTables& tables, uintptr_t address);

}  // namespace memcreep::shim::arch
