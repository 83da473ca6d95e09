#include "preload/arch/x86_64/unwinding.h"

#include <libunwind.h>

#include <utility>

namespace memcreep::shim::arch {
namespace {

// None of these is a canonical address, so none can be mistaken for a real one.
constexpr uint64_t kStackPointer = 0x0100'0000'0000'0000;
constexpr uint64_t kFramePointer = 0x0200'0000'0000'0000;
constexpr uint64_t kOtherRegister = 0x0300'0000'0000'0000;
constexpr uint64_t kLoaded = 0x1000'0000'0000'0000;  // Added to an address to give the word stored there.
constexpr int64_t kLargestFrame = 1 << 28;

bool Near(uint64_t value, uint64_t base, int64_t reach = kLargestFrame) {
  const auto distance = static_cast<int64_t>(value - base);
  return distance > -reach && distance < reach;
}

// Reads the rule off the caller's stack pointer, frame pointer and return address.
UnwindRule Decode(uint64_t sp, uint64_t bp, uint64_t ip) {
  UnwindRule rule{};
  rule.base = UnwindRule::kOutermost;
  if (sp == kStackPointer + kLoaded + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP])) {
    rule.base = UnwindRule::kSignalFrame;
    return rule;
  }
  if (ip != sp - 8 + kLoaded) return rule;
  for (const auto& [base, origin] :
       {std::pair{UnwindRule::kStackPointer, kStackPointer}, std::pair{UnwindRule::kFramePointer, kFramePointer},
        std::pair{UnwindRule::kSavedAtFramePointer, kFramePointer + kLoaded}}) {
    if (!Near(sp, origin)) continue;
    rule.base = base;
    rule.offset = static_cast<int32_t>(sp - origin);
  }
  for (const auto& [saved, origin] :
       {std::pair{UnwindRule::kAtFramePointer, kFramePointer}, std::pair{UnwindRule::kBelowCallerStack, sp}}) {
    if (!Near(bp - kLoaded, origin, INT16_MAX)) continue;
    rule.frame_pointer = saved;
    rule.frame_pointer_offset = static_cast<int16_t>(bp - kLoaded - origin);
  }
  return rule;
}

}  // namespace

uint64_t MadeUpRegister(int number, uintptr_t ip) {
  return number == UNW_X86_64_RIP   ? ip
         : number == UNW_X86_64_RSP ? kStackPointer
         : number == UNW_X86_64_RBP ? kFramePointer
                                    : kOtherRegister;
}

std::optional<uint64_t> MadeUpWord(uint64_t address) {
  return address >= kStackPointer - kLargestFrame ? std::optional(address + kLoaded) : std::nullopt;
}

UnwindRule RuleOfStep(unw_cursor& cursor) {
  unw_word_t sp = 0;
  unw_word_t bp = 0;
  unw_word_t ip = 0;
  const bool is_whole = unw_get_reg(&cursor, UNW_X86_64_RSP, &sp) == 0 &&
                        unw_get_reg(&cursor, UNW_X86_64_RBP, &bp) == 0 &&
                        unw_get_reg(&cursor, UNW_X86_64_RIP, &ip) == 0;
  return is_whole ? Decode(sp, bp, ip) : UnwindRule{.base = UnwindRule::kOutermost};
}

}  // namespace memcreep::shim::arch
