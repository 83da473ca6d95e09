// Sixteen threads allocate through every allocating function, and their neighbours free half of the blocks.
// Each line marked "keeps" is left holding 16 x 25 more blocks of 2,560 bytes in each of 8 epochs.
#include <malloc.h>
#include <memcreep.h>
#include <sys/mman.h>

#include <array>
#include <barrier>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

namespace {

constexpr size_t kThreads = 16;
constexpr size_t kBlocks = 50;
constexpr size_t kSize = 2560;
constexpr std::align_val_t kAlign{64};

struct Way {
  void* (*make)();
  void (*release)(void*);
};

void* ByPosixMemalign() {
  void* block = nullptr;
  return posix_memalign(&block, 64, kSize) == 0 ? block : nullptr;  // keeps
}

// clang-format off
const std::array<Way, 16> kWays = {{
    {[] { return malloc(kSize); }, free},  // keeps
    {[] { return calloc(kSize / 8, 8); }, free},  // keeps
    {[] { return realloc(malloc(100), kSize); }, free},  // keeps
    {[] { return reallocarray(nullptr, kSize / 8, 8); }, free},  // keeps
    {ByPosixMemalign, free},
    {[] { return aligned_alloc(64, kSize); }, free},  // keeps
    {[] { return memalign(64, kSize); }, free},  // keeps
    {[] { return valloc(kSize); }, free},  // keeps
    {[] { return operator new(kSize); }, [](void* p) { operator delete(p); }},  // keeps
    {[] { return operator new[](kSize); }, [](void* p) { operator delete[](p); }},  // keeps
    {[] { return operator new(kSize, std::nothrow); }, [](void* p) { operator delete(p, kSize); }},  // keeps
    {[] { return operator new[](kSize, std::nothrow); }, [](void* p) { operator delete[](p, kSize); }},  // keeps
    {[] { return operator new(kSize, kAlign); }, [](void* p) { operator delete(p, kAlign); }},  // keeps
    {[] { return operator new[](kSize, kAlign); }, [](void* p) { operator delete[](p, kSize, kAlign); }},  // keeps
    {[] { return operator new(kSize, kAlign, std::nothrow); }, [](void* p) { operator delete(p, kSize, kAlign); }},  // keeps
    {[] { return operator new[](kSize, kAlign, std::nothrow); }, [](void* p) { operator delete[](p, kAlign); }},  // keeps
}};
// clang-format on

std::array<std::array<std::array<void*, kBlocks>, kWays.size()>, kThreads> made;

void Work(size_t self, std::barrier<>& all_made) {
  for (size_t way = 0; way < kWays.size(); ++way) {
    for (void*& block : made[self][way]) *static_cast<char*>(block = kWays[way].make()) = 1;
  }
  all_made.arrive_and_wait();
  for (size_t way = 0; way < kWays.size(); ++way) {
    for (size_t i = 0; i < kBlocks; i += 2) kWays[way].release(made[(self + 1) % kThreads][way][i]);
  }
}

}  // namespace

int main() {
  for (int epoch = 1; epoch <= 8; ++epoch) {
    memcreep_mark_epoch(epoch);
    std::barrier<> all_made(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (size_t i = 0; i < kThreads; ++i) threads.emplace_back(Work, i, std::ref(all_made));
  }
}
