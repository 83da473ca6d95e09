// The rules and the steps of this processor, against libgcc's unwinder on real stacks.
#include <alloca.h>
#include <execinfo.h>

#include <catch2/catch.hpp>
#include <csignal>
#include <mutex>

#include "preload/os/modules.h"
#include "preload/os/os.h"
#include "preload/stacks/unwind_rule.h"

namespace {

namespace shim = memcreep::shim;

struct PlainStack {
  static uintptr_t Read(uintptr_t address) { return shim::os::Load<uintptr_t>(address); }
};

constexpr size_t kMostFrames = 100;

struct Walks {
  std::vector<uintptr_t> ours, theirs;
};
Walks walks;

[[gnu::noinline]] void WalkBothWays() {
  std::array<void*, kMostFrames> frames{};
  walks.ours.clear();
  walks.theirs.clear();
  // The first is in this function, and a sanitizer adds one of its own.
  const std::span all(frames.data(), backtrace(frames.data(), frames.size()));
  for (void* address : std::span(std::ranges::find(all, __builtin_return_address(0)), all.end()))
    walks.theirs.push_back(reinterpret_cast<uintptr_t>(address));
  PlainStack stack;
  for (shim::arch::Registers at = shim::arch::CurrentRegisters(); walks.ours.size() < frames.size();) {
    const shim::UnwindRule rule = shim::LearnUnwindRule(at.ip - 1);
    at = shim::arch::Step(at, rule, stack);
    if (at.ip == 0) break;
    walks.ours.push_back(rule.base == shim::UnwindRule::kSignalFrame ? at.ip - 1 : at.ip);
  }
}

void KeepFrame(const void* data) { asm volatile("" : : "r"(data) : "memory"); }

[[gnu::noinline]] void Large(void (*next)()) {
  std::array<char, 600'000> buffer;
  next();
  KeepFrame(&buffer);
}

[[gnu::noinline]] void Realigned(size_t extra, void (*next)()) {
  alignas(256) std::array<char, 8> aligned{};
  KeepFrame(alloca(extra));
  Large(next);
  KeepFrame(&aligned);
}

[[gnu::noinline]] void WithCleanup(size_t extra, void (*next)()) {
  const std::string text(extra, 'x');
  KeepFrame(alloca(extra));
  Realigned(extra, next);
  KeepFrame(text.data());
}

void ThroughLibc() {
  std::array<int, 2> numbers{};
  qsort(numbers.data(), numbers.size(), sizeof(int), [](const void*, const void*) {
    WalkBothWays();
    return 0;
  });
}

void ThroughSignal() {
  const auto before = std::signal(SIGUSR1, [](int) {
    WalkBothWays();
    KeepFrame(nullptr);
  });
  std::raise(SIGUSR1);
  std::signal(SIGUSR1, before);
}

// Once, as in a job: what it makes is never freed.
void Prepare() {
  static std::once_flag once;
  std::call_once(once, [] {
    shim::PrepareModules();
    shim::PrepareUnwindRules(0);
    // A signal handler fills them.
    walks.ours.reserve(kMostFrames);
    walks.theirs.reserve(kMostFrames);
  });
}

}  // namespace

TEST_CASE("steps give the frames that the compiler's own unwinder does") {
  Prepare();
  const size_t extra = GENERATE(40, 5000);
  WithCleanup(extra, GENERATE(&WalkBothWays, &ThroughLibc, &ThroughSignal));
  CHECK(walks.theirs.size() > 6);
  CHECK(walks.ours == walks.theirs);
}

TEST_CASE("an address that no table describes ends the stack") {
  Prepare();
  for (const uintptr_t address : {uintptr_t{0x2003}, reinterpret_cast<uintptr_t>(&walks)})
    CHECK(shim::LearnUnwindRule(address).base == shim::UnwindRule::kOutermost);
}
