// What the hosts share. A host is a legal program with one hazard for a tracker. It prints "ok" if it came to no harm.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace host {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline size_t Page() { return getpagesize(); }

[[noreturn]] inline void Failed(const char* file, int line, const char* condition) {
  dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
  _exit(1);
}
#define MUST(...) ((__VA_ARGS__) ? void() : ::host::Failed(__FILE__, __LINE__, #__VA_ARGS__))

// Hides a value from the optimiser.
template <typename T>
T Opaque(T value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

inline void Churn(size_t total = 4 * kMiB) {
  for (size_t size = 40, done = 0; done<total; done += size, size = size> 600 * kKiB ? 40 : size * 7) {
    auto* block = static_cast<char*>(Opaque(malloc(size)));
    MUST(block != nullptr);
    block[0] = block[size - 1] = 1;
    free(Opaque(block));
  }
}

// Allocates 64 GiB, untouched and in turns: more than any hazard does. So a recording that holds as much shows that the
// shim was still at work after the hazard.
inline void LeaveProof() {
  for (int i = 0; i < 1024; ++i) free(Opaque(malloc(64 * kMiB)));
}

inline void SayOk() { MUST(write(STDOUT_FILENO, "ok\n", 3) == 3); }

inline char* MapPages(size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MUST(pages != MAP_FAILED);
  return static_cast<char*>(pages);
}

inline void AwaitSuccess(pid_t child) {
  int status = -1;
  while (waitpid(child, &status, 0) < 0) MUST(errno == EINTR);
  MUST(status == 0);
}

template <typename Work>
void InChild(Work work) {
  const pid_t child = fork();
  MUST(child >= 0);
  if (child != 0) return AwaitSuccess(child);
  work();
  _exit(0);
}

using Routine = void* (*)(void*);

inline pthread_t Start(Routine routine, void* argument = nullptr, const pthread_attr_t* attributes = nullptr) {
  pthread_t thread{};
  MUST(pthread_create(&thread, attributes, routine, argument) == 0);
  return thread;
}

inline void* Join(pthread_t thread) {
  void* result = nullptr;
  MUST(pthread_join(thread, &result) == 0);
  return result;
}

// Repeats a step on another thread for as long as it lives.
class Meanwhile {
 public:
  explicit Meanwhile(void (*step)()) : step_(step), thread_(Start(Repeat, this)) {}
  ~Meanwhile() {
    stop_ = true;
    Join(thread_);
  }
  Meanwhile(const Meanwhile&) = delete;
  Meanwhile& operator=(const Meanwhile&) = delete;

 private:
  static void* Repeat(void* erased) {
    for (auto& self = *static_cast<Meanwhile*>(erased); !self.stop_; sched_yield()) self.step_();
    return nullptr;
  }

  void (*step_)();
  std::atomic<bool> stop_ = false;
  pthread_t thread_;
};

// A figure of /proc/self/status, such as "Threads:".
inline size_t Status(const char* key) {
  std::array<char, 8192> text{};
  const int fd = open("/proc/self/status", O_RDONLY);
  MUST(read(fd, text.data(), text.size() - 1) > 0 && close(fd) == 0);
  return strtoul(strstr(text.data(), key) + strlen(key), nullptr, 10);
}

struct Host {
  Host(const char* its_name, void (*its_body)()) noexcept : name(its_name), body(its_body), next(first) {
    first = this;
  }

  const char* name;
  void (*body)();
  Host* next;
  static inline Host* first = nullptr;
};

#define HOST(name)                            \
  void Host_##name();                         \
  const Host host_##name(#name, Host_##name); \
  void Host_##name()

// These are main.cc's.
extern char** arguments;
bool IsSecondStage();
[[noreturn]] void ExecSecondStage();

}  // namespace host
