// Usage: long_run SHIM DIR WORKERS EPOCHS HOURS    Run by size.py.
//
// Is the collector of a job that it starts. With EPOCHS, the job restarts its workers in each. With 0 epochs they stay,
// and the collector's clock jumps from tick to tick for HOURS.
#include <memcreep.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "core/collect/collector.h"
#include "core/ledger/directory.h"

namespace {

constexpr std::chrono::hours kHour(1);

int worker_count = 0;

// A failure must not become a pid: kill(-1) signals every process of the user.
pid_t Fork() {
  const pid_t child = fork();
  if (child < 0) std::abort();
  return child;
}

// Allocates from one of 2^depth different stacks.
[[gnu::noinline]] void* AllocateVia(unsigned path, int depth) {
  if (depth == 0) return std::memset(malloc(512 << 10), 1, 4096);
  void* block = nullptr;
  if (path % 2 == 0) {
    block = AllocateVia(path / 2, depth - 1);
    asm volatile("nop");
  } else {
    block = AllocateVia(path / 2, depth - 1);
    asm volatile("nop; nop");
  }
  return block;
}

// As in a PyTorch job, a few hundred stacks hold memory, and some dozens of them change between any two readings.
void Churn(std::vector<void*>& blocks, unsigned& random, int count) {
  for (int i = 0; i < count; ++i) {
    random = random * 1664525 + 1013904223;
    void*& block = blocks[(random >> 8) % blocks.size()];
    free(block);
    block = AllocateVia(random >> 22, 10);
  }
}

std::vector<pid_t> StartWorkers(unsigned seed, bool keep_busy) {
  std::array<int, 2> ready{};
  if (pipe(ready.data()) != 0) std::abort();
  std::vector<pid_t> workers(worker_count);
  for (pid_t& worker : workers) {
    ++seed;
    if ((worker = Fork()) != 0) continue;
    std::vector<void*> blocks(60);
    Churn(blocks, seed, 60);
    memcreep::WriteAll(ready[1], "!");
    for (;; usleep(20'000)) Churn(blocks, seed, keep_busy ? 20 : 0);
  }
  for (int i = 0; i < worker_count; ++i) {
    if (char mark = 0; read(ready[0], &mark, 1) != 1) std::abort();
  }
  for (const int fd : ready) close(fd);
  return workers;
}

void EndWorkers(const std::vector<pid_t>& workers) {
  for (const pid_t worker : workers) kill(worker, SIGTERM);
  for (const pid_t worker : workers) waitpid(worker, nullptr, 0);
}

void BeJob(int epochs) {
  std::vector<void*> blocks(800);
  unsigned random = 1;
  Churn(blocks, random, 2000);
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    memcreep_mark_epoch(epoch);
    const std::vector<pid_t> workers = StartWorkers(random, false);
    Churn(blocks, random, 40);
    std::memset(malloc(16 << 10), 1, 16 << 10);
    // The collector sees each epoch's workers at least once, as it would in an epoch of real length.
    raise(SIGSTOP);
    EndWorkers(workers);
  }
  if (epochs != 0) return;
  const std::vector<pid_t> workers = StartWorkers(random, true);
  sigset_t end;
  sigemptyset(&end);
  sigaddset(&end, SIGTERM);
  sigprocmask(SIG_BLOCK, &end, nullptr);
  for (const timespec pause{0, 20'000'000}; sigtimedwait(&end, nullptr, &pause) < 0;) Churn(blocks, random, 40);
  EndWorkers(workers);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  worker_count = std::stoi(argv[3]);
  const int epochs = std::stoi(argv[4]);
  const auto duration = kHour * std::stoi(argv[5]);
  if (getenv("LONG_RUN_JOB") != nullptr) {
    BeJob(epochs);
    return 0;
  }

  memcreep::ledger::Place place;
  if (memcreep::ledger::ClaimPlace(argv[2], place) != 0) return 2;
  const memcreep::UniqueFd lock = memcreep::OpenAt(AT_FDCWD, place.ledgers.c_str(), O_DIRECTORY);
  flock(lock.get(), LOCK_EX);
  const pid_t job = Fork();
  if (job == 0) {
    setenv("MEMCREEP_JOB", place.job.c_str(), 1);
    setenv("MEMCREEP_OUTPUT", place.output.c_str(), 1);
    setenv("MEMCREEP_LEDGERS", place.ledgers.c_str(), 1);
    unsetenv("MEMCREEP_SAMPLE_BYTES");
    setenv("LD_PRELOAD", argv[1], 1);
    setenv("LONG_RUN_JOB", "1", 1);
    execv("/proc/self/exe", argv);
    _exit(127);
  }

  // The shim stamps its marks with the real clock, so only a run with no marks can use one that jumps.
  struct JumpingKernel : memcreep::Kernel {
    memcreep::Instant Now() const override { return Kernel::Now() + skipped; }
    memcreep::Duration skipped{};
  } kernel;
  memcreep::Duration& skipped = kernel.skipped;
  memcreep::Collector collector(kernel, place.output.c_str(), place.ledgers.c_str());
  usleep(200'000);
  int64_t hour = -1;
  for (int status = 0; waitpid(job, &status, WNOHANG | WUNTRACED) <= 0 || WIFSTOPPED(status); status = 0) {
    const memcreep::Instant next = collector.Step();
    if (epochs == 0) skipped += std::max(next - kernel.Now(), {});
    // For the memcreep that watches this collector, each hour is an epoch.
    if (epochs == 0 && hour < skipped / kHour) memcreep_mark_epoch(++hour);
    if (epochs == 0 && skipped >= duration) kill(job, SIGTERM);
    if (WIFSTOPPED(status)) kill(job, SIGCONT);
  }
  collector.Step();
  collector.Finish();
}
