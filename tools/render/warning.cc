#include "tools/render/warning.h"

#include "tools/render/phrases.h"
#include "tools/render/terminal.h"

namespace memcreep {
namespace {

// With no planned end, a limit further off than this is not worth interrupting anybody for.
constexpr double kHorizonSeconds = 7 * 86400;
// Time slices cannot tell a leak from a job that is still loading, so they are trusted for only so many times its age.
constexpr double kReachOfTimeSlices = 10;

}  // namespace

std::optional<std::string> WarningFor(const Report& report) {
  const Forecast& forecast = report.forecast;
  if (report.diagnosis.verdict != Verdict::kGrowing || !forecast.seconds_to_limit) return std::nullopt;
  if (report.epoch_source == EpochSource::kTime && *forecast.seconds_to_limit > kReachOfTimeSlices * report.seconds)
    return std::nullopt;
  const bool knows_the_end = forecast.planned_epochs && forecast.epoch_of_limit;
  if (knows_the_end ? forecast.fits.value_or(true) : *forecast.seconds_to_limit > kHorizonSeconds) return std::nullopt;
  return "memcreep: warning: memory grows by " + RatePhrase(report.diagnosis.growth, report.unit()) + ". " +
         LimitSentence(forecast, report.unit()) + " See: memcreep report " + ShellWord(report.recording);
}

}  // namespace memcreep
