#include "tools/render/listing.h"

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "core/model/units.h"

namespace memcreep {
namespace {

std::string EndingWords(const Ending& ending) {
  switch (ending.kind) {
    case EndingKind::kExited:
      return ending.status.value_or(0) == 0 ? "finished" : absl::StrCat("exit status ", *ending.status);
    case EndingKind::kSignalled:
      return ending.signal ? absl::StrCat("killed by signal ", *ending.signal) : "killed";
    case EndingKind::kOomKilled:
      return "killed, out of memory";
    default:
      return ending.has_detached ? "detached" : std::string(Name(ending.kind));
  }
}

}  // namespace

Row ListingRow(const std::string& recording, const absl::StatusOr<Report>& report) {
  constexpr size_t kLongestCommand = 80;
  if (!report.ok())
    return {Printable(recording), "", "", "", "unreadable", Printable(std::string(report.status().message()))};
  return {
      Printable(recording),
      absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixNanos(report->started_unix_ns), absl::LocalTimeZone()),
      FormatDuration(report->seconds),
      std::string(Name(report->diagnosis.verdict)),
      EndingWords(report->ending),
      Printable(report->command.substr(0, kLongestCommand)) + (report->command.size() > kLongestCommand ? "..." : "")};
}

std::string RenderListing(std::vector<Row> rows) {
  rows.insert(rows.begin(), {"recording", "started", "length", "verdict", "ending", "command"});
  return FormatTable(rows, "llrlll");
}

}  // namespace memcreep
