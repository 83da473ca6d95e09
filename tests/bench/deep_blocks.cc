// Usage: deep_blocks BLOCKS    Allocates and frees 1 MiB blocks beneath 70 different functions, as deep as PyTorch.
#include <cstdlib>
#include <string>

namespace {

template <int kDepth>
[[gnu::noinline]] void Descend(int blocks) {
  if constexpr (kDepth == 0) {
    for (int i = 0; i < blocks; ++i) free(malloc(1 << 20));
  } else {
    Descend<kDepth - 1>(blocks);
  }
  asm volatile("");  // Prevents a tail call.
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  Descend<70>(std::stoi(argv[1]));
}
