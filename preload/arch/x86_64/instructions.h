#pragma once

#include <link.h>
#include <linux/audit.h>
#include <xmmintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

// PyTorch takes its tensors from posix_memalign.
#define MEMCREEP_TORCH_HAS_OWN_ALLOCATOR 0

namespace memcreep::shim::arch {

// Only for what the compiler must lay out. Everything else asks the kernel.
inline constexpr size_t kLargestPageBytes = 4096;
inline constexpr uintptr_t kLowestAddress = 4096;
inline constexpr uintptr_t kAddressLimit = uintptr_t{1} << 56;  // With five levels of page tables.
inline constexpr int kCodeAddressBits = 47;
inline constexpr uint32_t kSeccompName = AUDIT_ARCH_X86_64;

// glibc's struct dl_find_object, which older headers lack.
struct FoundObject {
  uint64_t flags;
  uintptr_t begin, end;
  const struct link_map* map;
  uintptr_t eh_frame_header;
  std::array<uint64_t, 7> reserved;
};

inline int64_t RawSyscall(int64_t number, int64_t a = 0, int64_t b = 0, int64_t c = 0, int64_t d = 0, int64_t e = 0,
                          int64_t f = 0) {
  register int64_t r10 asm("r10") = d;
  register int64_t r8 asm("r8") = e;
  register int64_t r9 asm("r9") = f;
  asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}

constexpr uintptr_t WithoutTag(uintptr_t address) { return address; }
constexpr uintptr_t WithoutSignature(uintptr_t return_address) { return return_address; }

inline void Pause() { __builtin_ia32_pause(); }

// One instruction, where the compiler would load, subtract and store.
[[gnu::always_inline]] inline bool SubtractBorrows(uint64_t& value, uint64_t amount) {
  bool borrowed = false;
  asm("subq %2, %0" : "+m"(value), "=@ccb"(borrowed) : "r"(amount));
  return borrowed;
}

// Keeps the job's rounding mode and traps out of these sums, and their exception flags out of the job.
template <typename Compute>
uint64_t InDefaultFloatMode(uint64_t input, Compute compute) {
  constexpr unsigned kDefaultModeWithInexactSet = 0x1fa0;
  const unsigned mode = _mm_getcsr();
  if (mode != kDefaultModeWithInexactSet) _mm_setcsr(kDefaultModeWithInexactSet);
  asm volatile("" : "+r"(input));
  uint64_t result = compute(input);
  asm volatile("" : "+r"(result));
  if (mode != kDefaultModeWithInexactSet) _mm_setcsr(mode);
  return result;
}

struct Registers {
  uintptr_t ip, sp, bp;
};

[[gnu::always_inline]] inline Registers CurrentRegisters() {
  Registers registers;
  asm volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
               : "=a"(registers.ip), "=c"(registers.sp), "=d"(registers.bp));
  return registers;
}

}  // namespace memcreep::shim::arch
