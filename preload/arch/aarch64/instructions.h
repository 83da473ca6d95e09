#pragma once

#include <link.h>
#include <linux/audit.h>

#include <array>
#include <cstddef>
#include <cstdint>

// From 2.10 it has a mimalloc linked in.
#define MEMCREEP_TORCH_HAS_OWN_ALLOCATOR 1

namespace memcreep::shim::arch {

// Only for what the compiler must lay out. Everything else asks the kernel.
inline constexpr size_t kLargestPageBytes = 65536;
inline constexpr uintptr_t kLowestAddress = 4096;
inline constexpr uintptr_t kAddressLimit = uintptr_t{1} << 52;
inline constexpr int kCodeAddressBits = 48;
inline constexpr uint32_t kSeccompName = AUDIT_ARCH_AARCH64;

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
  register int64_t x8 asm("x8") = number;
  register int64_t x0 asm("x0") = a;
  register int64_t x1 asm("x1") = b;
  register int64_t x2 asm("x2") = c;
  register int64_t x3 asm("x3") = d;
  register int64_t x4 asm("x4") = e;
  register int64_t x5 asm("x5") = f;
  asm volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}

// The processor ignores a pointer's top byte, so an allocator may keep a tag there.
constexpr uintptr_t WithoutTag(uintptr_t address) { return address << 8 >> 8; }

inline uintptr_t WithoutSignature(uintptr_t return_address) {
  register uintptr_t x30 asm("x30") = return_address;
  asm("hint #7" : "+r"(x30));  // xpaclri, which a processor that signs nothing skips.
  return x30;
}

inline void Pause() { asm volatile("isb"); }  // `yield` takes no time on a core with one thread.

[[gnu::always_inline]] inline bool SubtractBorrows(uint64_t& value, uint64_t amount) {
  return __builtin_sub_overflow(value, amount, &value);
}

// Keeps the job's rounding mode and traps out of these sums, and their exception flags out of the job.
template <typename Compute>
uint64_t InDefaultFloatMode(uint64_t input, Compute compute) {
  uint64_t mode = 0;
  uint64_t flags = 0;
  asm volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(mode), "=r"(flags));
  if (mode != 0) asm volatile("msr fpcr, xzr");
  asm volatile("" : "+r"(input));
  uint64_t result = compute(input);
  asm volatile("msr fpsr, %1" : "+r"(result) : "r"(flags));
  if (mode != 0) asm volatile("msr fpcr, %0" : : "r"(mode));
  return result;
}

struct Registers {
  uintptr_t ip, sp, fp;
  uintptr_t link;  // 0 but in the innermost frame, and in one that a signal interrupted.
};

[[gnu::always_inline]] inline Registers CurrentRegisters() {
  Registers registers;
  asm volatile("stp x29, x30, [%[to], 16]\n mov x16, sp\n adr x17, .\n stp x17, x16, [%[to]]"
               : "=m"(registers)
               : [to] "r"(&registers)
               : "x16", "x17");
  return registers;
}

}  // namespace memcreep::shim::arch
