// Usage: walk_cost GIB...    What the kernel's part of a page walk costs for a parent of that size and for a forked
// worker, counted by smaps and sampled from pagemap.
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "core/kernel/address_space.h"

namespace {

using namespace std::chrono_literals;

double Milliseconds(const std::string& process, const std::optional<memcreep::Sampling>& sampling) {
  memcreep::Duration least = 1h;
  for (int turn = 0; turn < 5; ++turn) {
    const memcreep::Duration before = memcreep::OwnCpuTime();
    const memcreep::AddressSpace space(memcreep::RealKernel(), process, sampling);
    least = std::min(least, memcreep::OwnCpuTime() - before);
  }
  return least / 1.0ms;
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* gib : std::span(argv + 1, argc - 1)) {
    const uint64_t bytes = std::stoull(gib) << 30;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    if (madvise(memory, bytes, MADV_POPULATE_WRITE) != 0) return 1;
    const pid_t child = fork();
    if (child < 0) return 1;
    if (child == 0) return pause();
    const std::string worker = "/proc/" + std::to_string(child);
    std::printf("%s GiB: parent %.1f ms counted, %.1f ms sampled; worker %.1f ms counted, %.1f ms sampled\n", gib,
                Milliseconds("/proc/self", {}), Milliseconds("/proc/self", {{bytes, bytes}}), Milliseconds(worker, {}),
                Milliseconds(worker, {{bytes, bytes, "/proc/self"}}));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    munmap(memory, bytes);
  }
}
