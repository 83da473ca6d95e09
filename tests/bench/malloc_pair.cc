// Usage: malloc_pair THREADS MILLIONS    Allocates and frees blocks of 16 to 271 bytes, with a few always live.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

void AllocatePairs(int64_t pairs) {
  std::array<char*, 256> live{};
  uint32_t random = 1;
  for (int64_t i = 0; i < pairs; ++i) {
    random = random * 1664525 + 1013904223;
    char*& block = live[(random >> 8) % live.size()];
    free(block);
    block = static_cast<char*>(malloc(16 + (random >> 24)));
    block[0] = 1;
  }
  for (char* block : live) free(block);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::vector<std::jthread> threads(std::stoi(argv[1]));
  for (std::jthread& thread : threads)
    thread = std::jthread(AllocatePairs, static_cast<int64_t>(std::stod(argv[2]) * 1e6));
}
