// Walks a native stack with cached rules: one lookup and one or two checked loads a frame.
#pragma once

#include <cstdint>
#include <span>

#include "preload/arch/arch.h"

namespace memcreep::shim {

using arch::Registers;

// The calling thread's own stack. What lies between its stack pointer and `top` can be read without asking.
struct StackBounds {
  uintptr_t bottom = 0, top = 0;
};

struct NativeFrame {
  uintptr_t address;    // Inside the call instruction.
  uintptr_t stack_end;  // The frame's locals lie below this.
  bool in_python_eval;
  uint32_t return_depth = 1;  // The return address into it lies this many words below its stack pointer.
};

// Fills `frames`, innermost first, leaving out the shim's own. Returns how many there are.
size_t Unwind(Registers registers, StackBounds bounds, std::span<NativeFrame> frames);

// Call when a module may have been unloaded. Whatever is keyed by code addresses mixes in the generation.
void ForgetCodeAddresses();
uint64_t CodeGeneration();

}  // namespace memcreep::shim
