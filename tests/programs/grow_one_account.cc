// Usage: grow_one_account WHAT    Grows one kind of memory by 8 MiB in each of 8 marked epochs, and nothing else.
#include <fcntl.h>
#include <memcreep.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <latch>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kStep = 8 << 20;
constexpr int kEpochs = 8;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

std::array<std::array<char, kStep>, kEpochs> static_data;

void Fill(void* memory, size_t size = kStep) { std::memset(memory, 1, size); }

std::string SegmentName(int epoch) {
  return "/memcreep-test-" + std::to_string(getpid()) + "-" + std::to_string(epoch);
}

void LeakSmallBlocks() {
  for (size_t i = 0; i < kStep / 4096; ++i) Fill(malloc(4096), 4096);
}

void LeakThreads() {
  for (int i = 0; i < 8; ++i) {
    std::latch touched(1);
    std::thread([&touched] {  // threads
      std::array<char, kStep / 8> locals;
      Fill(locals.data(), locals.size());
      touched.count_down();
      pause();
    })
        .detach();
    touched.wait();
  }
}

void LeakUnmappedSegment(int epoch) {
  const int fd = shm_open(SegmentName(epoch).c_str(), O_CREAT | O_RDWR, 0600);
  if (ftruncate(fd, kStep) != 0) std::abort();
  void* segment = mmap(nullptr, kStep, kReadWrite, MAP_SHARED, fd, 0);  // unlinked-never
  Fill(segment);
  munmap(segment, kStep);
  close(fd);
}

// Each hole is a little too small for any later block.
void Fragment(int epoch) {
  const size_t size = (64 << 10) + 256 * epoch;
  std::vector<void*> large;
  for (size_t i = 0; i < kStep / size; ++i) Fill(large.emplace_back(malloc(size)), size);
  for (void*& block : large) block = realloc(block, 64);
}

void MapFile(int epoch) {
  static const int fd = open("cached.bin", O_CREAT | O_RDWR, 0600);
  static const auto* file =
      static_cast<const volatile char*>(mmap(nullptr, kEpochs * kStep, PROT_READ, MAP_SHARED, fd, 0));
  static const std::string page(4096, 'x');
  for (size_t at = epoch * kStep; at < (epoch + 1) * kStep; at += page.size()) {
    if (write(fd, page.data(), page.size()) < 0 || file[at] != 'x') std::abort();
  }
}

void CopyInWorker(int epoch) {
  static char* const data = static_cast<char*>(malloc(kEpochs * kStep));  // copied
  static std::array<int, 2> orders, replies;
  if (epoch == 0) {
    Fill(data, kEpochs * kStep);
    if (pipe(orders.data()) != 0 || pipe(replies.data()) != 0) std::abort();
    if (fork() == 0) {
      close(orders[1]);
      while (read(orders[0], &epoch, sizeof epoch) > 0) {
        Fill(data + epoch * kStep);
        if (write(replies[1], &epoch, sizeof epoch) < 0) break;
      }
      _exit(0);
    }
  }
  if (write(orders[1], &epoch, sizeof epoch) < 0 || read(replies[0], &epoch, sizeof epoch) < 0) std::abort();
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
  const std::map<std::string, std::function<void(int)>> ways = {
      {"small-blocks", [](int) { LeakSmallBlocks(); }},
      {"thread-arena", [](int) { std::thread(LeakSmallBlocks).join(); }},
      {"large-blocks", [](int) { Fill(malloc(kStep)); }},
      {"half-touched", [](int) { Fill(malloc(5 * kStep)); }},
      {"untouched", [](int) { static_cast<char*>(malloc(5 * kStep))[0] = 1; }},
      {"mappings", [](int) { Fill(mmap(nullptr, 2 * kStep, kReadWrite, kPrivate, -1, 0)); }},
      {"threads", [](int) { LeakThreads(); }},
      {"static", [](int epoch) { Fill(static_data[epoch].data()); }},
      {"slack", Fragment},
      {"copied", CopyInWorker},
      {"shared", [](int) { Fill(mmap(nullptr, kStep, kReadWrite, MAP_SHARED | MAP_ANONYMOUS, -1, 0)); }},
      {"unlinked-never", LeakUnmappedSegment},
      {"file", MapFile},
      {"raw-syscall",
       [](int) { Fill(reinterpret_cast<void*>(syscall(SYS_mmap, 0, kStep, kReadWrite, kPrivate, -1, 0))); }},
  };
  if (argc != 2 || !ways.contains(argv[1])) return 2;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    memcreep_mark_epoch(epoch + 1);
    ways.at(argv[1])(epoch);
  }
  for (int epoch = 0; epoch < kEpochs; ++epoch) shm_unlink(SegmentName(epoch).c_str());
}
