#include "core/collect/thread_watch.h"

#include <catch2/catch.hpp>

#include "absl/strings/str_cat.h"

namespace memcreep {
namespace {

// A process with one thread.
struct ScheduledThread : Kernel {
  int tid = 1;
  Duration running{}, waiting{};

  std::vector<std::string> List(const std::string& /*path*/) const override { return {absl::StrCat(tid)}; }
  std::optional<std::string> Read(const std::string& /*path*/) const override {
    return absl::StrCat(running.count(), " ", waiting.count(), " 1\n");
  }
};

TEST_CASE("a thread that only waited to start is not busy") {
  const auto is_busy = [](int tid, Duration running) {
    ScheduledThread kernel;
    ThreadWatch watch;
    journal::Detail detail;
    watch.Read(kernel, "/proc/1", nullptr, Instant(10s), detail);
    kernel.tid = tid;
    kernel.running = running;
    kernel.waiting = 100ms;
    watch.Read(kernel, "/proc/1", nullptr, Instant(10s + 300ms), detail);
    return detail.activity_size() > 0;
  };
  CHECK_FALSE(is_busy(2, 1ms));
  CHECK(is_busy(2, 20ms));
  CHECK(is_busy(1, 1ms));
}

}  // namespace
}  // namespace memcreep
