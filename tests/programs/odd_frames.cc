// Leaks beneath a signal handler, a variable-length frame and a realigned one, by two paths of the same depth.
#include <alloca.h>
#include <memcreep.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

namespace {

size_t leak_bytes;

void Handler(int /*signal*/) { std::memset(malloc(leak_bytes), 1, leak_bytes); }

[[gnu::noinline]] void Realigned(size_t extra, bool by_signal) {
  alignas(256) volatile char aligned[8] = {};  // NOLINT(modernize-avoid-c-arrays)
  std::memset(alloca(extra), aligned[0], extra);
  by_signal ? static_cast<void>(raise(SIGUSR1)) : Handler(0);
}

[[gnu::noinline]] void Variable(size_t extra, bool by_signal) {
  std::memset(alloca(extra), 0, extra);
  Realigned(extra, by_signal);
}

[[gnu::noinline]] void Left(bool by_signal) { Variable(leak_bytes % 7 + 64, by_signal); }
[[gnu::noinline]] void Right(bool by_signal) { Variable(leak_bytes % 7 + 65, by_signal); }

}  // namespace

int main(int argc, char** /*argv*/) {
  std::signal(SIGUSR1, Handler);
  for (int epoch = 1; epoch <= 7; ++epoch) {
    memcreep_mark_epoch(epoch);
    leak_bytes = 7 << 20;
    Left(argc > 1);
    leak_bytes = 14 << 20;
    Right(argc > 1);
  }
}
