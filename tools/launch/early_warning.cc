#include "tools/launch/early_warning.h"

#include <mimalloc.h>

#include <csignal>

#include "core/base/system.h"
#include "tools/render/terminal.h"
#include "tools/render/warning.h"
#include "tools/support/open_report.h"

namespace memcreep {

EarlyWarning::EarlyWarning(const MovablePath& recording, bool enabled)
    : recording_(recording), enabled_(enabled), started_ns_(MonotonicNs()), next_ns_(started_ns_ + 2 * kSecond) {}

int64_t EarlyWarning::Poll() {
  if (!enabled_) return 3600 * kSecond;
  if (MonotonicNs() >= next_ns_) {
    const int64_t cpu_before = OwnCpuNs();
    std::optional<std::string> warning;
    if (const absl::StatusOr<Report> report = PeekReport(recording_.Now()); report.ok()) warning = WarningFor(*report);
    mi_collect(true);
    if (warning) {
      enabled_ = false;
      const sighandler_t previous = std::signal(SIGPIPE, SIG_IGN);
      WriteAll(STDERR_FILENO, "\n" + Printable(*warning) + "\n");
      std::signal(SIGPIPE, previous);
    }
    // Looks get rarer as the job ages, and in the long run take a thousandth of the time.
    const int64_t age = MonotonicNs() - started_ns_;
    next_ns_ = MonotonicNs() + std::max({kSecond, age / 8, std::min(age, 1000 * (OwnCpuNs() - cpu_before))});
  }
  return std::max<int64_t>(next_ns_ - MonotonicNs(), 0);
}

}  // namespace memcreep
