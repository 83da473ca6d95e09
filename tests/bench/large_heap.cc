// What a small malloc and free cost, over bare, with an empty heap and then with 128 GiB of live, untouched blocks.
// Run it under memcreep.
#include <dlfcn.h>
#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>

namespace {

using Malloc = void* (*)(size_t);
using Free = void (*)(void*);

clock_t TimeOfPairs(Malloc allocate, Free release) {
  std::array<void*, 4096> live{};
  std::minstd_rand random;
  const clock_t began = clock();
  for (int i = 0; i < 400'000; ++i) {
    const size_t slot = random() % live.size();
    release(live[slot]);
    live[slot] = allocate(16 + slot % 256);
  }
  const clock_t taken = clock() - began;
  for (void* block : live) release(block);
  return taken;
}

// The median of many short turns, so that noise falls on both alike.
double CostOverBare() {
  void* libc = dlopen("libc.so.6", RTLD_NOW);
  const auto bare_malloc = reinterpret_cast<Malloc>(dlsym(libc, "malloc"));
  const auto bare_free = reinterpret_cast<Free>(dlsym(libc, "free"));
  std::array<double, 151> ratios;
  for (double& ratio : ratios)
    ratio = static_cast<double>(TimeOfPairs(malloc, free)) / static_cast<double>(TimeOfPairs(bare_malloc, bare_free));
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

}  // namespace

int main() {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  const double empty = CostOverBare();
  for (size_t block = 0; block < 128 << 10; ++block) {
    if (malloc((1 << 20) + block * 7919 % 4096) == nullptr) return 1;
  }
  const double full = CostOverBare();
  std::printf("empty heap %.3f, 128 GiB live %.3f: %.3f times as much\n", empty, full, full / empty);
}
