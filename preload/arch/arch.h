// All that the shim knows of the processor. Each processor has a folder, which provides:
//
//   instructions.h     constants, system calls, the countdown, the floating-point mode, and the current registers
//   call_on_stack.cc   memcreep_call_on_stack, below
//   unwinding.h, .cc   what a rule for stepping out of a frame is, how it is applied, and how it is read off libunwind
//
// Hooks are declared without `...` where libc has it, so integer arguments must arrive in the same places either way.
#pragma once

#if defined(__x86_64__)
#include "preload/arch/x86_64/instructions.h"
#include "preload/arch/x86_64/unwinding.h"
#else
#error "memcreep has no folder in preload/arch for this processor."
#endif

// Calls `function(argument)` on the stack that ends at `top`, in a way that unwinders can follow.
extern "C" void memcreep_call_on_stack(void* argument, void (*function)(void*), void* top);
