#include "preload/stacks/unwinder.h"

#include <bit>

#include "preload/os/lossy_cache.h"
#include "preload/os/os.h"
#include "preload/stacks/trace_cache.h"
#include "preload/stacks/unwind_rule.h"

namespace memcreep::shim {
namespace {

// A forked child keeps these, since its code lies where its parent's does.
LossyCache<1 << 12> rules;
TraceCache traces;
std::atomic<uint64_t> generation;

UnwindRule RuleAt(uintptr_t address, uint64_t salt) {
  const uint64_t key = ledger::Mix(salt, address);
  uint64_t packed = rules.Find(key);
  if (packed == 0) [[unlikely]] {
    packed = std::bit_cast<uint64_t>(LearnUnwindRule(address));
    if (packed != 0) rules.Put(key, packed);
  }
  return std::bit_cast<UnwindRule>(packed);
}

// A rule can be wrong and a coroutine's stack can be anywhere, so a word outside the known range is probed first.
class StackReader {
 public:
  StackReader(uintptr_t sp, StackBounds bounds) {
    if (sp >= bounds.bottom && sp < bounds.top) {
      begin_ = sp;
      size_ = bounds.top - sp;
    }
  }

  // Returns 0 for a word that cannot be read.
  uintptr_t Read(uintptr_t address) {
    address &= ~uintptr_t{7};
    if (address - begin_ >= size_) [[unlikely]] {
      const uintptr_t page = os::PageDown(address);
      if (page != probed_page_ && !os::IsReadable(address, 8)) return 0;
      probed_page_ = page;
    }
    return os::Load<uintptr_t>(address);
  }

 private:
  uintptr_t begin_ = 0, size_ = 0;
  uintptr_t probed_page_ = 1;
};

}  // namespace

size_t Unwind(Registers registers, StackBounds bounds, std::span<NativeFrame> frames) {
  StackReader stack(registers.sp, bounds);
  const uint64_t salt = CodeGeneration();
  const uintptr_t lowest = registers.sp;
  uint32_t depth = arch::ReturnDepth({});
  for (UnwindRule rule; registers.ip > arch::kLowestAddress && (rule = RuleAt(registers.ip - 1, salt)).in_shim;) {
    registers = arch::Step(registers, rule, stack);
    depth = arch::ReturnDepth(rule);
  }

  // The depth and the caller tell most stacks apart.
  const uintptr_t sp = registers.sp;
  const uint64_t key = ledger::Mix(ledger::Mix(salt, sp), registers.ip);
  bool is_repeatable = lowest >= bounds.bottom && sp <= bounds.top;
  size_t count = is_repeatable ? traces.Find(key, sp, {lowest, bounds.top}, frames) : 0;
  if (count != 0) return count;

  for (size_t step = 0; step < frames.size() && registers.ip > arch::kLowestAddress; ++step) {
    const uintptr_t address = registers.ip - 1;
    const UnwindRule rule = RuleAt(address, salt);
    registers = arch::Step(registers, rule, stack);
    if (!rule.in_shim) frames[count++] = {address, registers.sp, rule.in_python_eval != 0, depth};
    depth = arch::ReturnDepth(rule);
    is_repeatable =
        is_repeatable && !rule.in_shim && rule.base != UnwindRule::kUnknown && rule.base != UnwindRule::kSignalFrame;
  }
  if (is_repeatable) traces.Put(key, sp, frames.first(count));
  return count;
}

void ForgetCodeAddresses() { generation.fetch_add(uint64_t{1} << 48 | 0x9e37, std::memory_order_relaxed); }
uint64_t CodeGeneration() { return generation.load(std::memory_order_relaxed); }

}  // namespace memcreep::shim
