#include "tools/render/phrases.h"

#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ledger/text.h"
#include "core/model/units.h"

namespace memcreep {
namespace {

using absl::StrCat;

constexpr double kYearSeconds = 365.25 * 86400;

std::string LimitPhrase(const Forecast& forecast) {
  const char* whose = forecast.limit_source == "cgroup"    ? " container limit"
                      : forecast.limit_source == "machine" ? " of the machine"
                                                           : " limit";
  return StrCat("the ", BytesPhrase(*forecast.limit_bytes), whose, forecast.swap_bytes > 0 ? " (with swap)" : "");
}

std::string SignalPhrase(std::optional<int> signal) {
  return signal ? StrCat("signal ", *signal, " (", strsignal(*signal), ")") : "a signal";
}

std::string EndingSentence(const Report& report) {
  const Ending& ending = report.ending;
  const std::string when = StrCat(ending.epoch ? StrCat(" in ", report.unit(), " ", *ending.epoch, ",") : "", " after ",
                                  FormatDuration(ending.seconds));
  std::string killed;
  if (ending.victim) {
    const Process& victim = report.processes[*ending.victim];
    const Group& group = report.groups[victim.group];
    const std::string who = StrCat(group.role == Role::kWorkers ? "A worker"
                                   : group.is_helper            ? "A helper process"
                                                                : "The main process",
                                   group.rank ? StrCat(" of rank ", *group.rank) : "", " (pid ", victim.pid, ")");
    const std::string holding = StrCat(", with the job holding ", BytesPhrase(ending.held->total()), ".");
    if (!ending.confidence.empty()) {
      killed = StrCat(who, ending.confidence == "confirmed" ? " was" : " was likely", " killed for lack of memory",
                      when, holding);
    } else if (ending.kind == EndingKind::kUnknown) {
      return StrCat("The recording stops", when, holding, " How the job ended is not known.");
    } else {
      killed = StrCat(who, " was killed by ", SignalPhrase(ending.victim_signal), when, holding);
    }
  }
  std::string job;
  if (ending.kind == EndingKind::kRunning) {
    job = "The job is still running.";
  } else if (ending.status.value_or(0) != 0) {
    job = StrCat("The job exited with status ", *ending.status, killed.empty() ? when : "", ".");
  } else if (killed.empty() && ending.kind == EndingKind::kSignalled) {
    job = StrCat("The job was killed by ", SignalPhrase(ending.signal), when, ".");
  }
  return StrCat(killed, killed.empty() || job.empty() ? "" : " ", job);
}

std::string NeedSentence(const Report& report) {
  const Forecast& forecast = report.forecast;
  const bool was_asked =
      forecast.planned_epochs || forecast.limit_source == "option" || report.ending.kind == EndingKind::kOomKilled;
  if (!forecast.needed_bytes || !was_asked) return "";
  const std::string subject = forecast.planned_epochs
                                  ? StrCat("A run of ", *forecast.planned_epochs, " ", Plural(forecast.planned_unit))
                                  : "The run";
  const std::string error =
      forecast.needed_error_bytes >= std::max(kMiB, *forecast.needed_bytes / 100)
          ? StrCat(" (", BytesPhrase(*forecast.needed_bytes + forecast.needed_error_bytes), " at most)")
          : "";
  const std::string fit =
      !forecast.fits ? ""
                     : StrCat(*forecast.fits ? ", which fits in " : ", which does not fit in ", LimitPhrase(forecast));
  return StrCat(subject, " needs ", forecast.needed_is_lower_bound ? "at least " : "",
                BytesPhrase(*forecast.needed_bytes), error, report.hosts.size() > 1 ? " on " + forecast.host : "", fit,
                ".");
}

std::string RanksPhrase(const std::vector<int>& ranks) {
  constexpr size_t kMostListed = 8;
  const std::string listed =
      absl::StrJoin(ranks.begin(), ranks.begin() + static_cast<int>(std::min(ranks.size(), kMostListed)), ", ");
  return StrCat(ranks.size() == 1 ? "rank " : "ranks ", listed,
                ranks.size() > kMostListed ? StrCat(" and ", ranks.size() - kMostListed, " more") : "");
}

}  // namespace

std::string BytesPhrase(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

std::string RatePhrase(const Growth& growth, const std::string& unit) {
  if (growth.bytes_per_epoch)
    return FormatBytesWithError(*growth.bytes_per_epoch, growth.error_bytes.value_or(0)) + " per " + unit;
  const double rate = growth.bytes_per_second.value_or(0);
  const double error = growth.error_bytes_per_second.value_or(0);
  if (std::abs(rate) + error >= 100 * kKiB) return FormatBytesWithError(rate, error) + " per second";
  return FormatBytesWithError(3600 * rate, 3600 * error) + " per hour";
}

std::string VerdictPhrase(const Report& report) {
  if (report.diagnosis.verdict == Verdict::kInconclusive) {
    return report.why_inconclusive + (report.peak ? ". The peak was " + BytesPhrase(report.peak->total()) : "");
  }
  int64_t first = 0;
  int64_t last = 0;
  for (const Host& host : report.hosts) {
    if (host.spans.empty() || host.spans[0].looks.empty()) continue;
    first += host.spans[0].looks.front().total;
    last += host.spans[0].looks.back().total;
  }
  const std::vector<WorkingSpan>& spans = report.hosts[0].spans;
  if (spans.empty() || spans[0].looks.empty()) return RatePhrase(report.diagnosis.growth, report.unit());
  const std::vector<Look>& looks = spans[0].looks;
  const auto at = [&](int64_t bytes, const Look& look) {
    return StrCat(BytesPhrase(bytes), " at ",
                  look.round ? StrCat(report.epoch_unit, " ", *look.round) : FormatDuration(look.seconds));
  };
  return StrCat(RatePhrase(report.diagnosis.growth, report.unit()), ": ", at(first, looks.front()), ", ",
                at(last, looks.back()));
}

std::string LimitSentence(const Forecast& forecast, const std::string& unit) {
  if (!forecast.seconds_to_limit) return "";
  if (*forecast.seconds_to_limit <= 0) return StrCat("Its peaks have already reached ", LimitPhrase(forecast), ".");
  if (*forecast.seconds_to_limit > kYearSeconds) {
    return StrCat("That is too slow to matter: ", LimitPhrase(forecast), " is ",
                  FormatDuration(*forecast.seconds_to_limit), " away.");
  }
  const std::string start = StrCat("At this rate the job reaches ", LimitPhrase(forecast), " in ");
  const std::string time = "about " + FormatDuration(*forecast.seconds_to_limit);
  if (!forecast.epoch_of_limit) {
    return StrCat(start, time, " (", FormatDuration(*forecast.earliest_seconds), " to ",
                  forecast.latest_seconds ? FormatDuration(*forecast.latest_seconds) : "never", ").");
  }
  const std::string range = forecast.earliest_epoch == forecast.latest_epoch
                                ? ""
                                : StrCat(" (", *forecast.earliest_epoch, " to ",
                                         forecast.latest_epoch ? StrCat(*forecast.latest_epoch) : "never", ")");
  return StrCat(start, unit, " ", *forecast.epoch_of_limit, range, ", in ", time, ".");
}

std::vector<std::string> OutlookSentences(const Report& report) {
  std::vector<int> odd;
  for (const Rank& rank : report.ranks) {
    if (rank.stands_out) odd.push_back(rank.rank);
  }
  std::vector<std::string> sentences = {
      EndingSentence(report),
      report.ending.shm_was_full
          ? "/dev/shm was full, which kills loader workers with a bus error. Enlarge it, as with docker run --shm-size."
          : "",
      report.ending.kind == EndingKind::kOomKilled ? "" : LimitSentence(report.forecast, report.unit()),
      NeedSentence(report),
      odd.empty() ? ""
                  : StrCat("Of ", report.ranks.size(), " ranks, ", RanksPhrase(odd),
                           odd.size() == 1 ? " differs" : " differ", " from the rest.")};
  std::erase(sentences, "");
  return sentences;
}

std::string AmountPhrase(const Finding& finding, const std::string& unit) {
  if (finding.is_growing) return RatePhrase(finding.growth, unit);
  if (finding.cause == Cause::kOversubscription)
    return FormatCount(std::round(finding.blocks.value_or(0))) + " threads";
  return BytesPhrase(finding.bytes);
}

std::string CausePhrase(const Finding& finding) {
  const std::string workers = finding.processes > 1    ? StrCat(finding.processes, " workers")
                              : finding.processes == 1 ? "1 worker"
                                                       : "workers";
  return StrCat(std::string(FactsOf(finding.cause).words), ", ",
                finding.role == Role::kWorkers                       ? workers
                : finding.processes > 1 && finding.ranks.size() != 1 ? "main processes"
                                                                     : "main process",
                finding.ranks.empty() ? "" : " of " + RanksPhrase(finding.ranks));
}

std::string PlacePhrase(const Frame& frame, const Report& report) {
  if (frame.file.empty()) {
    const std::string module(ledger::BaseName(frame.module));
    return module.empty() || frame.function.starts_with(module) ? frame.function
                                                                : StrCat(frame.function, " (", module, ")");
  }
  std::string file = frame.file;
  if (const size_t at = file.rfind("-packages/"); at != std::string::npos) {
    file.erase(0, at + std::strlen("-packages/"));
  } else if (!report.directory.empty() && file.starts_with(report.directory + "/")) {
    file.erase(0, report.directory.size() + 1);
  }
  return StrCat(file, ":", frame.line, " in ", frame.function);
}

std::string GroupPhrase(const GroupBalance& group, const Report& report) {
  const Group& described = report.groups[group.group];
  const std::string rank = described.rank ? StrCat("rank ", *described.rank, ": ") : "";
  if (described.is_helper) return StrCat(group.processes, group.processes == 1 ? " helper" : " helpers");
  if (described.role == Role::kMain) return rank + "main process";
  const std::optional<FrameIndex> site = report.stacks[described.forked_at].site;
  return StrCat(
      rank, group.processes, group.processes == 1 ? " worker" : " workers",
      site ? " forked at " + PlacePhrase(report.frames[*site], report) : ": " + described.command.substr(0, 60));
}

std::string RssSentence(const Balance& balance) {
  int64_t rss = 0;
  int processes = 0;
  for (const GroupBalance& group : balance.groups) {
    rss += group.rss;
    processes += group.processes;
  }
  if (rss < balance.total() + std::max(balance.total() / 2, 128 * kMiB)) return "";
  return StrCat("`ps` would show ", BytesPhrase(rss), ", but the job holds ", BytesPhrase(balance.total()),
                ". RSS includes page cache",
                processes > 1
                    ? ", counts shared pages again in every process, and does not move when a worker copies one."
                    : ", which the kernel can reclaim.");
}

}  // namespace memcreep
