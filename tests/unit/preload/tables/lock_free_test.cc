// These also run under ThreadSanitizer.
#include <barrier>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "preload/os/lossy_cache.h"
#include "preload/stacks/stack_table.h"
#include "preload/stacks/trace_cache.h"
#include "preload/tables/counters.h"
#include "preload/tables/live_table.h"
#include "preload/tables/mapping_table.h"
#include "tests/unit/preload/tables/scratch_ledger.h"

namespace ledger = memcreep::ledger;
namespace shim = memcreep::shim;

namespace {

constexpr uint64_t kThreads = 6;

void OnAllThreads(const std::function<void(uint64_t)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint64_t i = 0; i < kThreads; ++i) threads.emplace_back(work, i);
}

}  // namespace

TEST_CASE("samples that other threads insert are found once, while the table grows") {
  ScratchLedger scratch;
  const Zeroed<shim::FreeFilter> filter;
  shim::LiveTable table(scratch.file, *filter);
  constexpr uint64_t kEach = 5000;
  const auto address = [](uint64_t thread, uint64_t i) { return 4096 + 48 * (i * kThreads + thread); };
  std::barrier<> inserted(kThreads);
  std::atomic<int> wrong = 0;
  OnAllThreads([&](uint64_t self) {
    for (uint64_t i = 0; i < kEach; ++i) wrong += !table.Insert(address(self, i), {.size = i + 1, .weight = i + 1});
    inserted.arrive_and_wait();
    const uint64_t other = (self + 1) % kThreads;
    for (uint64_t i = 0; i < kEach; i += 2) {
      wrong += !filter->Confirms(address(other, i));
      wrong += table.Remove(address(other, i)).value_or(ledger::Sample{}).size != i + 1;
      wrong += table.Remove(address(other, i)).has_value();
      wrong += !table.Insert(address(other, kEach + i), {.size = 1, .weight = 1});
    }
  });
  CHECK(wrong == 0);
  const std::vector<ledger::LiveSample> left = scratch.view().Samples();
  CHECK(left.size() == kThreads * kEach);
  for (const ledger::LiveSample& live : left) table.Remove(live.address);
  CHECK(std::ranges::none_of(left, [&](const ledger::LiveSample& live) { return filter->MayHold(live.address); }));
}

TEST_CASE("a saturated count of the filter never lets a sample through") {
  const Zeroed<shim::FreeFilter> filter;
  for (int i = 0; i < 300; ++i) filter->Add(4096);
  for (int i = 0; i < 299; ++i) filter->Remove(4096);
  CHECK(filter->MayHold(4096));
  CHECK(filter->Confirms(4096));
}

TEST_CASE("the filter confirms every sample, and hardly any other block, among those of 128 GiB") {
  const Zeroed<shim::FreeFilter> filter;
  constexpr uint64_t kSamples = 1 << 17, kBase = uint64_t{1} << 40;
  const auto sample = [](uint64_t i) { return kBase + (i << 20) + ledger::Mix(0, i) % (1 << 16) * 16; };
  for (uint64_t i = 0; i < kSamples; ++i) filter->Add(sample(i));
  // Brief samples come and go beside them.
  for (uint64_t i = 0; i < kSamples; ++i) {
    filter->Add(kBase / 2 + 48 * i);
    filter->Remove(kBase / 2 + 48 * i);
  }
  uint64_t missed = 0, mistaken = 0, left = 0;
  for (uint64_t i = 0; i < kSamples; ++i) mistaken += filter->Confirms(kBase / 2 + 48 * i);
  for (uint64_t i = 0; i < kSamples; ++i) {
    missed += !filter->Confirms(sample(i));
    filter->Remove(sample(i));
  }
  for (uint64_t i = 0; i < kSamples; ++i) left += filter->MayHold(sample(i));
  CHECK(missed == 0);
  CHECK(left == 0);
  CHECK(mistaken < kSamples / 500);
}

TEST_CASE("the filter keeps its samples and stays sparse at every size") {
  const Zeroed<shim::FreeFilter> filter;
  const auto address = [](uint64_t i) { return ledger::Mix(0, i) % (uint64_t{1} << 36) * 16; };
  CHECK(!filter->MayHold(address(0)));
  constexpr uint64_t kProbes = 10'000, kOthers = 1 << 30;
  uint64_t added = 0;
  for (uint64_t samples = 1; samples <= 1 << 17; samples *= 2) {
    CAPTURE(samples);
    while (added < samples) filter->Add(address(added++));
    uint64_t missed = 0, let_through = 0;
    for (uint64_t i = 0; i < samples; ++i) missed += !filter->Confirms(address(i));
    for (uint64_t i = 0; i < kProbes; ++i) let_through += filter->MayHold(address(kOthers + i));
    CHECK(missed == 0);
    CHECK(let_through < kProbes / 12);
  }
}

TEST_CASE("threads that intern the same strings get the same ids") {
  ScratchLedger scratch;
  const Zeroed<shim::StackTable> table(scratch.file);
  std::array<std::vector<ledger::StringId>, kThreads> ids;
  OnAllThreads([&](uint64_t self) {
    for (int i = 0; i < 5000; ++i) ids[self].push_back(table->InternString("name " + std::to_string(i)));
  });
  CHECK(std::ranges::count(ids, ids[0]) == kThreads);
  CHECK(std::set(ids[0].begin(), ids[0].end()).size() == 5000);
  CHECK(scratch.view().Text(ids[0][4321]) == "name 4321");
}

TEST_CASE("counts add up across threads that reuse each other's buffers") {
  ScratchLedger scratch;
  const Zeroed<shim::Counters> counters(scratch.file);
  OnAllThreads([&](uint64_t) {
    for (int life = 0; life < 200; ++life) {
      const uint32_t slot = counters->ClaimSlot(ledger::Thread::kRunning).value();
      for (ledger::StackId stack = 1; stack <= 50; ++stack)
        counters->Count(slot, stack, ledger::Kind::kHeap, {stack, 1}, life % 4 == 0);
      counters->ReleaseSlot(slot, ledger::Thread::kRunning);
    }
  });
  std::map<ledger::StackId, uint64_t> held;
  for (const auto& counter : scratch.view().Entries<const ledger::Counter>(ledger::kCounters)) {
    held[counter.stack] += counter.made_bytes - counter.freed_bytes;
  }
  for (ledger::StackId stack = 1; stack <= 50; ++stack) CHECK(held[stack] == kThreads * 100 * stack);
  CHECK(counters->slots() <= 4 * kThreads);
}

TEST_CASE("more threads times stacks than there are counters are all counted") {
  ScratchLedger scratch;
  const Zeroed<shim::Counters> counters(scratch.file);
  constexpr uint32_t kSlots = 128;
  constexpr ledger::StackId kStacks = 2100;
  static_assert(kSlots * kStacks > ledger::kShapes[ledger::kCounters].capacity);
  OnAllThreads([&](uint64_t self) {
    for (auto slot = static_cast<uint32_t>(self); slot < kSlots; slot += kThreads) {
      for (ledger::StackId stack = 1; stack <= kStacks; ++stack)
        counters->Count(slot, stack, ledger::Kind::kHeap, {1, 1}, false);
    }
  });
  std::vector<uint64_t> made(kStacks + 1);
  for (const auto& counter : scratch.view().Entries<const ledger::Counter>(ledger::kCounters))
    made[counter.stack] += counter.made_bytes;
  CHECK(std::ranges::count(made, kSlots) == kStacks);
  CHECK(scratch.file.header().troubles == 0);
}

TEST_CASE("a lossy cache forgets, but never gives another key's value") {
  const Zeroed<shim::LossyCache<4>> cache;
  std::atomic<int> wrong = 0;
  OnAllThreads([&](uint64_t self) {
    for (uint64_t i = 0; i < 50'000; ++i) {
      const uint64_t value = 1 + (i * (self + 1)) % 24;
      const uint64_t found = cache->Find(ledger::Mix(0, value));
      if (found == 0) cache->Put(ledger::Mix(0, value), value);
      wrong += found != value && found != 0;
    }
  });
  CHECK(wrong == 0);
  cache->Put(77, 5);
  CHECK(cache->Find(77) == 5);
}

TEST_CASE("a trace is given back only for the stack that it was made from") {
  const Zeroed<shim::TraceCache> cache;
  std::atomic<int> hits = 0;
  std::atomic<int> wrong = 0;
  // All the threads use one key, and stacks that begin alike but differ in depth.
  OnAllThreads([&](uint64_t self) {
    std::array<uintptr_t, 64> stack{};
    const auto sp = reinterpret_cast<uintptr_t>(&stack[1]);
    std::vector<shim::NativeFrame> frames;
    for (uint64_t i = 0; i < 10 + self; ++i) {
      stack[2 * i] = 0x10000 + i + (i == 9 + self ? 1000 : 0);
      frames.push_back({stack[2 * i] - 1, sp + 16 * (i + 1), i % 2 == 0});
    }
    std::array<shim::NativeFrame, 32> found{};
    for (int round = 0; round < 20'000; ++round) {
      const size_t count = cache->Find(9, sp, {sp - 8, sp + 400}, found);
      if (count == 0) cache->Put(9, sp, frames);
      hits += count != 0;
      wrong += count != 0 && (count != frames.size() || found[count - 1].address != frames.back().address ||
                              found[count - 1].stack_end != frames.back().stack_end || !found[2].in_python_eval);
    }
    stack[8] = 1;
    wrong += cache->Find(9, sp, {sp - 8, sp + 400}, found) != 0;
  });
  CHECK(hits > 0);
  CHECK(wrong == 0);
}

TEST_CASE("the table of mappings agrees with a list of pages") {
  ScratchLedger scratch;
  shim::MappingTable table(scratch.file);
  std::array<ledger::StackId, 400> pages{};
  std::mt19937 random(7);
  for (ledger::StackId step = 1; step <= 3000; ++step) {
    const uintptr_t begin = random() % 380;
    const uintptr_t end = begin + 1 + random() % 20;
    uintptr_t cut = 0;
    table.Erase(begin, end, [&](const shim::Range& piece, bool) { cut += piece.end - piece.begin; });
    REQUIRE(cut == end - begin - std::count(pages.begin() + begin, pages.begin() + end, 0));
    const ledger::StackId stack = step % 3 == 0 ? 0 : step;
    if (stack != 0) table.Insert({.begin = begin, .end = end, .stack = stack});
    std::fill(pages.begin() + begin, pages.begin() + end, stack);
  }
  for (uintptr_t page = 0; page < pages.size(); ++page) {
    CHECK(table.Find(page, page + 1).value_or(shim::Range{}).stack == pages[page]);
  }
}
