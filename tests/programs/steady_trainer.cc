// A light stand-in for a trainer, with a steady leak, a passing buffer and workers that are forked for each epoch.
// Usage: steady_trainer EPOCHS LEAK_MIB BUFFER_MIB WORKERS EPOCH_MS log|marks
// It appends a byte to ./progress once an epoch's start has been announced, and ends early when ./stop exists.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "memcreep.h"

namespace {

constexpr size_t kOneMiB = 1 << 20;
void* volatile last_block;

void KeepResults(long mib) {
  for (long i = 0; i < mib; ++i) {
    void* block = malloc(kOneMiB);  // grows
    last_block = memset(block, 1, kOneMiB);
  }
}

void TrainOnce(long buffer_mib, long workers, long milliseconds) {
  for (long i = 0; i < workers; ++i) {
    if (fork() != 0) continue;
    last_block = memset(malloc(2 * kOneMiB), 1, 2 * kOneMiB);
    usleep(milliseconds * 1000);
    _exit(0);
  }
  void* buffer = malloc(buffer_mib * kOneMiB + 1);  // passes
  last_block = memset(buffer, 1, buffer_mib * kOneMiB);
  if (workers == 0) usleep(milliseconds * 1000);
  // As a data loader does, it gives up when a worker dies.
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) exit(1);
  }
  free(buffer);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 7) return 2;
  const auto argument = [&](int index) { return strtol(argv[index], nullptr, 10); };
  const int progress = open("progress", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  for (long epoch = 1; epoch <= argument(1) && access("stop", F_OK) != 0; ++epoch) {
    if (strcmp(argv[6], "marks") == 0) {
      memcreep_mark_epoch(epoch);
    } else {
      char line[64];
      if (write(STDOUT_FILENO, line, snprintf(line, sizeof line, "Epoch %ld/%ld\n", epoch, argument(1))) < 0) return 2;
    }
    if (write(progress, ".", 1) != 1) return 2;
    KeepResults(argument(2));
    TrainOnce(argument(3), argument(4), argument(5));
  }
}
