// Rules come from libunwind, which never sees the job's stack. It is given made-up registers over a made-up stack whose
// every word tells its own address, and the rule is read off the registers that come back. Wrong unwind tables
// therefore cannot make it fault, and it needs neither its validating pipe nor the loader's lock.
#include <libunwind.h>

#include <cstring>
#include <utility>

#include "preload/arch/arch.h"

// Exported for programs that bring their own find_proc_info, such as perf, but not declared in a public header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int,
                                                  void*);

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

struct Question {
  uintptr_t address;
  UnwindTables tables;
  uintptr_t function = 0;
};

unw_addr_space_t address_space = nullptr;

int FindProcInfo(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* info, int need_unwind_info, void* arg) {
  Question& question = *static_cast<Question*>(arg);
  unw_dyn_info_t table{};
  table.start_ip = question.tables.begin;
  table.end_ip = question.tables.end;
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.u.rti.segbase = question.tables.origin;
  table.u.rti.table_len = question.tables.count;
  table.u.rti.table_data = question.tables.index;
  // Any error but UNW_ENOINFO keeps libunwind from guessing.
  if (UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_unwind_info, arg) < 0) return -UNW_EINVAL;
  question.function = info->start_ip;
  return 0;
}

int AccessMemory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write, void* arg) {
  const UnwindTables& tables = static_cast<Question*>(arg)->tables;
  if (write != 0) return -UNW_EINVAL;
  if (address >= kStackPointer - kLargestFrame) {
    *value = address + kLoaded;
  } else if (address >= tables.begin && address < tables.end) {
    std::memcpy(value, reinterpret_cast<const void*>(address & ~uint64_t{7}), sizeof *value);
  } else {
    return -UNW_EINVAL;
  }
  return 0;
}

int AccessRegister(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write, void* arg) {
  *value = number == UNW_X86_64_RIP   ? static_cast<Question*>(arg)->address
           : number == UNW_X86_64_RSP ? kStackPointer
           : number == UNW_X86_64_RBP ? kFramePointer
                                      : kOtherRegister;
  return write != 0 ? -UNW_EREADONLYREG : 0;
}

}  // namespace

void PrepareToReadRules() {
  unw_accessors_t accessors{};
  accessors.find_proc_info = FindProcInfo;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) { return -UNW_ENOINFO; };
  accessors.access_mem = AccessMemory;
  accessors.access_reg = AccessRegister;
  // Its caching is off by default, so it keeps nothing that dlclose could make stale.
  address_space = unw_create_addr_space(&accessors, 0);
}

FoundRule ReadRule(const UnwindTables& tables, uintptr_t address) {
  Question question{address, tables};
  unw_cursor_t cursor;
  unw_word_t sp = 0;
  unw_word_t bp = 0;
  unw_word_t ip = 0;
  const bool has_stepped = address_space != nullptr && unw_init_remote(&cursor, address_space, &question) == 0 &&
                           unw_step(&cursor) > 0 && unw_get_reg(&cursor, UNW_X86_64_RSP, &sp) == 0 &&
                           unw_get_reg(&cursor, UNW_X86_64_RBP, &bp) == 0 &&
                           unw_get_reg(&cursor, UNW_X86_64_RIP, &ip) == 0;
  return has_stepped ? FoundRule{Decode(sp, bp, ip), question.function} : FoundRule{.function = question.function};
}

}  // namespace memcreep::shim::arch
