#include <catch2/catch.hpp>

#include "core/gate/judge.h"

namespace memcreep {
namespace {

// It leaks 10 MiB a second at one site. An empty `unit` is time.
Report JobCounting(const std::string& unit, double rounds_per_second, double mib_per_second = 10) {
  Growth growth{.bytes_per_second = mib_per_second * kMiB, .error_bytes_per_second = 0};
  if (!unit.empty()) growth.bytes_per_epoch = mib_per_second * kMiB / rounds_per_second;
  Report report;
  report.sample_bytes = 1;
  report.diagnosis = {Verdict::kGrowing, growth};
  report.diagnosis.findings = {{.is_growing = true, .growth = growth, .site = 0}};
  report.frames = {{.function = "step", .file = "train.py", .line = 9}};
  report.epoch_source = unit.empty() ? EpochSource::kTime : EpochSource::kLog;
  report.epoch_unit = unit;
  report.ending = {.kind = EndingKind::kExited, .status = 0};
  report.peak.emplace().accounts[Account::kHeap] = 500 * kMiB;
  return report;
}

Report WithGivenWord(Report report) {
  report.processes = {{.counts_given_word = true}};
  return report;
}

TEST_CASE("a limit holds only in its own unit") {
  const auto outcome = [](const Report& report, const char* limit) {
    return Judge(report, {.max_growth = ParseGrowthLimit(limit).value()}).outcome;
  };
  const Report steps = JobCounting("step", 100);
  CHECK(outcome(steps, "1MiB") == Outcome::kInconclusive);
  CHECK(outcome(steps, "1MiB/step") == Outcome::kPass);
  CHECK(outcome(steps, "50KiB/round") == Outcome::kFail);
  CHECK(outcome(steps, "1GiB/h") == Outcome::kFail);
  CHECK(outcome(WithGivenWord(steps), "1MiB") == Outcome::kPass);
  CHECK(outcome(JobCounting("epoch", 1), "1MiB/step") == Outcome::kInconclusive);
  CHECK(outcome(JobCounting("", 0), "1MiB/round") == Outcome::kInconclusive);
}

TEST_CASE("a baseline in another unit is compared per second") {
  const auto outcome = [](const Report& before, const Report& now) {
    return Judge(now, {.baseline = DigestOf(before)}).outcome;
  };
  const Report before = JobCounting(GENERATE("", "epoch"), 1);
  CHECK(outcome(before, JobCounting("step", 100)) == Outcome::kPass);
  CHECK(outcome(before, JobCounting("step", 100, 20)) == Outcome::kFail);
  // A machine that is twice as fast.
  CHECK(outcome(JobCounting("step", 100), JobCounting("step", 200, 20)) == Outcome::kPass);
  CHECK(outcome(JobCounting("epoch", 100), WithGivenWord(JobCounting("step", 200, 20))) == Outcome::kPass);
}

}  // namespace
}  // namespace memcreep
