#include "preload/stacks/unwind_rule.h"

#include <libunwind.h>

#include "preload/os/bounded_lock.h"
#include "preload/os/modules.h"

// Exported for programs that bring their own find_proc_info, such as perf, but not declared in a public header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int,
                                                  void*);

namespace memcreep::shim {
namespace {

struct Question {
  uintptr_t address;
  Module module;
  uintptr_t function = 0;
};

unw_addr_space_t address_space = nullptr;
uintptr_t python_eval_loop = 0;
BoundedLock libunwind_lock;
constinit thread_local bool has_paused = false;
constinit thread_local bool inside_libunwind = false;

int FindProcInfo(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* info, int need_unwind_info, void* arg) {
  Question& question = *static_cast<Question*>(arg);
  const uintptr_t header = question.module.eh_frame_header;
  // Version 1, with a sorted table of 32-bit offsets from the header: the only form that linkers write.
  constexpr uint32_t kSortedTable = 0x3b031b01;
  if (header == 0 || os::Load<uint32_t>(header) != kSortedTable) return -UNW_EINVAL;
  unw_dyn_info_t table{};
  table.start_ip = question.module.begin;
  table.end_ip = question.module.end;
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.u.rti.segbase = header;
  table.u.rti.table_len = os::Load<uint32_t>(header + 8);
  table.u.rti.table_data = header + 12;
  // Any error but UNW_ENOINFO keeps libunwind from guessing.
  if (UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_unwind_info, arg) < 0) return -UNW_EINVAL;
  question.function = info->start_ip;
  return 0;
}

int AccessMemory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write, void* arg) {
  if (write != 0) return -UNW_EINVAL;
  if (const std::optional<uint64_t> word = arch::MadeUpWord(address)) {
    *value = *word;
  } else if (static_cast<Question*>(arg)->module.Holds(address)) {
    *value = os::Load<uint64_t>(address & ~uint64_t{7});
  } else {
    return -UNW_EINVAL;
  }
  return 0;
}

int AccessRegister(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write, void* arg) {
  *value = arch::MadeUpRegister(number, static_cast<Question*>(arg)->address);
  return write != 0 ? -UNW_EREADONLYREG : 0;
}

}  // namespace

void PrepareUnwindRules(uintptr_t python_eval) {
  python_eval_loop = python_eval;
  unw_accessors_t accessors{};
  accessors.find_proc_info = FindProcInfo;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) { return -UNW_ENOINFO; };
  accessors.access_mem = AccessMemory;
  accessors.access_reg = AccessRegister;
  // Its caching is off by default, so it keeps nothing that dlclose could make stale.
  address_space = unw_create_addr_space(&accessors, 0);
}

UnwindRule LearnUnwindRule(uintptr_t address) {
  UnwindRule rule{};
  const std::optional<Module> module = FindModule(address);
  // The job's own fork handlers may allocate while this thread holds the lock.
  const Holding holding(libunwind_lock, has_paused ? 0 : 100 * os::kMillisecond);
  if (!holding && !has_paused) return rule;
  rule.base = UnwindRule::kOutermost;
  if (!module || address_space == nullptr) return rule;

  Question question{address, *module};
  unw_cursor_t cursor;
  inside_libunwind = true;
  if (unw_init_remote(&cursor, address_space, &question) == 0 && unw_step(&cursor) > 0) rule = arch::RuleOfStep(cursor);
  inside_libunwind = false;
  rule.in_shim = module->Holds(reinterpret_cast<uintptr_t>(&LearnUnwindRule));
  rule.in_python_eval = python_eval_loop != 0 && question.function == python_eval_loop;
  return rule;
}

bool PauseUnwindLearning() { return has_paused = libunwind_lock.Acquire(100 * os::kMillisecond); }

void ResumeUnwindLearning() {
  has_paused = false;
  libunwind_lock.Release();
}

bool IsInsideLibunwind() { return inside_libunwind; }

}  // namespace memcreep::shim
