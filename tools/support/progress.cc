#include "tools/support/progress.h"

#include <system_error>

#include "absl/strings/str_cat.h"
#include "core/base/system.h"
#include "core/ledger/identity.h"

namespace memcreep {

Progress::Progress(const char* step) : step_(step) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  const bool is_in_background = foreground > 0 && foreground != getpgrp();
  if (isatty(STDERR_FILENO) != 1 || is_in_background || ledger::Variable("TERM") == "dumb") return;
  try {
    thread_ = std::thread(&Progress::Show, this);
  } catch (const std::system_error&) {
    // At the limit on threads, the work goes on unannounced.
    return;
  }
}

Progress::~Progress() {
  Step(nullptr);
  ended_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Progress::Step(const char* step) {
  const std::lock_guard lock(mutex_);
  step_ = step;
}

void Progress::Show() {
  constexpr const char* kEraseLine = "\r\x1b[K";
  std::unique_lock lock(mutex_);
  int seconds = 0;
  while (!ended_.wait_for(lock, std::chrono::seconds(1), [&] { return step_ == nullptr; }))
    WriteAll(STDERR_FILENO, absl::StrCat(kEraseLine, "memcreep: ", step_, "... ", ++seconds, " s"));
  if (seconds > 0) WriteAll(STDERR_FILENO, kEraseLine);
}

}  // namespace memcreep
