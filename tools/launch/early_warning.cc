#include "tools/launch/early_warning.h"

#include <mimalloc.h>

#include <csignal>

#include "core/base/system.h"
#include "tools/render/terminal.h"
#include "tools/render/warning.h"
#include "tools/support/open_report.h"

namespace memcreep {
namespace {

constexpr size_t kMostWarnings = 3;

}  // namespace

EarlyWarning::EarlyWarning(const MovablePath& recording, bool enabled)
    : recording_(recording), enabled_(enabled), started_(Now()), next_(started_ + 2s) {}

Duration EarlyWarning::Poll() {
  if (!enabled_) return 1h;
  if (Now() >= next_) {
    const Duration cpu_before = OwnCpuTime();
    std::optional<Warning> warning;
    if (const absl::StatusOr<Report> report = FollowReport(follower_, recording_.Now()); report.ok())
      warning = WarningFor(*report, subjects_);
    mi_collect(true);
    if (warning) {
      subjects_.insert(warning->subject);
      enabled_ = subjects_.size() < kMostWarnings;
      const sighandler_t previous = std::signal(SIGPIPE, SIG_IGN);
      WriteAll(STDERR_FILENO, "\n" + Printable(warning->line) + "\n");
      std::signal(SIGPIPE, previous);
    }
    // Looks get rarer as the job ages, and in the long run take a thousandth of the time.
    const Duration age = Now() - started_;
    next_ = Now() + std::max<Duration>({1s, age / 8, std::min(age, 1000 * (OwnCpuTime() - cpu_before))});
  }
  return std::max(next_ - Now(), Duration());
}

}  // namespace memcreep
