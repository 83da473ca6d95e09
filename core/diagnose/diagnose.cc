#include "core/diagnose/diagnose.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/diagnose/forecast.h"
#include "core/diagnose/growth.h"
#include "core/diagnose/levels.h"
#include "core/diagnose/ranks.h"

namespace memcreep {
namespace {

Diagnosis DiagnoseCourse(const Books& books, const Course& course, std::optional<int> rank) {
  const Scope scope(books, course.epochs, course.epoch_source, rank);
  Diagnosis diagnosis = DiagnoseGrowth(scope);
  if (!course.was_watched) return {.growth = diagnosis.growth};
  const auto pointer = [](const std::optional<Balance>& balance) { return balance ? &*balance : nullptr; };
  DiagnoseLevels(scope, pointer(course.opening), pointer(course.startup_peak), diagnosis);
  return diagnosis;
}

std::string WhyInconclusive(const Books& books, const Diagnosis& diagnosis) {
  if (books.hosts.empty()) return "no process was recorded";
  if (!books.was_watched) return "the shim did not load";
  if (diagnosis.is_blind) return "part of the job's memory could not be read from /proc";
  if (diagnosis.lacks_walks)
    return "workers were still copying pages, and too few floors had a page walk. Run it for longer";
  if (diagnosis.verdict != Verdict::kInconclusive) return "";
  return absl::StrCat("a verdict needs ", kLeastDifferences + 2, " epochs, or about ", kLeastDifferences + 3,
                      " seconds");
}

}  // namespace

Assessment Diagnose(const Books& books, std::optional<int64_t> epochs) {
  Assessment assessment{DiagnoseCourse(books, books, std::nullopt)};
  assessment.why_inconclusive = WhyInconclusive(books, assessment.diagnosis);
  if (assessment.diagnosis.is_settling) {
    assessment.caveats.emplace_back(
        "The allocator's free memory crept up a little, as it does while a heap settles. A longer run would tell "
        "whether it goes on.");
  }
  for (const Host& host : books.hosts) {
    const Course& course = books.CourseOf(host);
    for (const int rank : host.ranks)
      assessment.ranks.push_back({rank, host.name, DiagnoseCourse(books, course, rank)});
    const Scope whole(books, course.epochs, course.epoch_source, std::nullopt);
    assessment.forecasts.push_back(MakeForecast(host, course, whole, DiagnoseGrowth(whole), epochs));
  }
  if (books.hosts.empty()) return assessment;
  assessment.forecast = std::ranges::min(assessment.forecasts, {}, [](const Forecast& forecast) {
    return std::pair(forecast.seconds_to_limit.value_or(INFINITY), -forecast.needed_bytes.value_or(0));
  });
  assessment.ranks = FlagOddRanks(std::move(assessment.ranks));
  assessment.diagnosis = JoinRanks(std::move(assessment.diagnosis), assessment.ranks);
  if (auto crowded = FindOversubscription(books)) assessment.diagnosis.findings.push_back(std::move(*crowded));
  return assessment;
}

}  // namespace memcreep
