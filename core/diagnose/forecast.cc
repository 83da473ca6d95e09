#include "core/diagnose/forecast.h"

#include <cmath>
#include <numeric>

namespace memcreep {
namespace {

constexpr double kLargest = 1e18;

int64_t Whole(double value) { return static_cast<int64_t>(std::clamp(value, -kLargest, kLargest)); }

struct Slope {
  double rate = 0, error = 0;  // Per epoch, or per slice.
};

Slope SlopeOf(const Growth& growth, const Scope& scope) {
  return {growth.bytes_per_second.value_or(0) * scope.seconds_per_unit(),
          growth.error_bytes_per_second.value_or(0) * scope.seconds_per_unit()};
}

double MedianRise(const Scope& scope) {
  const std::vector<Point> floors = scope.Series(&Balance::total);
  std::vector<double> rises;
  for (size_t i = 1; i < floors.size(); ++i) {
    if (floors[i].x > floors[i - 1].x)
      rises.push_back((floors[i].y - floors[i - 1].y) / (floors[i].x - floors[i - 1].x));
  }
  std::ranges::sort(rises);
  return rises.empty() ? 0 : std::midpoint(rises[(rises.size() - 1) / 2], rises[rises.size() / 2]);
}

// Floors are measured far more exactly than peaks, so theirs is the rate unless the peaks clearly climb faster.
Slope PeakSlope(const Scope& scope, const Diagnosis& diagnosis) {
  Slope slope;
  if (diagnosis.verdict == Verdict::kGrowing) {
    slope = SlopeOf(diagnosis.growth, scope);
    Slope sites;
    for (const Finding& finding : diagnosis.findings) {
      const Slope own = finding.is_growing ? SlopeOf(finding.growth, scope) : Slope{};
      sites = {sites.rate + own.rate, std::hypot(sites.error, own.error)};
    }
    // One jump among a few floors sways the total. Its usual rise is then taken, as far as the sites bear it out.
    const double gap = std::abs(sites.rate - slope.rate);
    if (slope.rate <= slope.error) {
      slope = sites;
    } else if (sites.error < slope.error / 2 && gap <= slope.error) {
      slope = {std::clamp(MedianRise(scope), sites.rate - sites.error, sites.rate + sites.error),
               std::hypot(sites.error, gap)};
    }
  }
  std::vector<Point> peaks;
  for (const Epoch* epoch : scope.judged())
    peaks.push_back({static_cast<double>(epoch->number), static_cast<double>(epoch->peak.total())});
  const Trend trend = JudgeTrend(peaks, kMiB, 10);
  if (trend.shape == Trend::kGrowing && trend.rate - trend.error > slope.rate + slope.error)
    slope = {trend.rate, trend.error};
  return slope;
}

// Each peak is carried forward to the last epoch, since a tall one may come only every few epochs.
double PeakNow(const Course& course, double rate) {
  const Epoch& last = course.epochs.back();
  double peak = 0;
  for (const Epoch& epoch : course.epochs) {
    if (&epoch == course.epochs.data() && course.epochs.size() > 1) continue;
    const double epochs_ago = static_cast<double>(last.number) - static_cast<double>(epoch.number);
    // The rate may be that of the latest epochs only, so an earlier peak rises no more than the floors have.
    const auto floor_of = [](const Epoch& e) { return static_cast<double>(e.floor->total()); };
    const Epoch& closed = last.floor || course.epochs.size() < 2 ? last : (&last)[-1];
    double gain = rate * epochs_ago;
    if (epoch.floor && closed.floor) gain = std::min(gain, std::max(floor_of(closed) - floor_of(epoch), 0.0) + rate);
    if (epoch.life == last.life) peak = std::max(peak, static_cast<double>(epoch.peak.total()) + gain);
  }
  return peak;
}

}  // namespace

Forecast MakeForecast(const Host& host, const Course& course, const Scope& scope, const Diagnosis& diagnosis,
                      std::optional<int64_t> epochs) {
  const Ending& ending = host.ending;
  Forecast forecast{host.name, host.limit.bytes, host.limit.source, host.limit.swap_bytes};
  if (course.epochs.empty()) return forecast;
  const bool has_verdict = diagnosis.verdict != Verdict::kInconclusive;
  const Slope slope = has_verdict ? PeakSlope(scope, diagnosis) : Slope{};
  const double now = PeakNow(course, slope.rate);
  const auto last_number = static_cast<double>(course.epochs.back().number);
  forecast.peak_now = Whole(now);
  if (has_verdict) forecast.peak_growth = scope.GrowthOf(slope.rate, slope.error);

  if (forecast.limit_bytes && slope.rate > 0) {
    const double room = static_cast<double>(*forecast.limit_bytes) - now;
    const auto reach = [&](double rate, std::optional<int64_t>& epoch, std::optional<double>& seconds) {
      if (rate <= 0) return;
      if (!scope.is_timed())
        epoch = std::max(Whole(last_number + std::ceil(room / rate)), course.epochs.front().number);
      seconds = std::max(room / rate, 0.0) * scope.seconds_per_unit();
    };
    reach(slope.rate, forecast.epoch_of_limit, forecast.seconds_to_limit);
    reach(room > 0 ? slope.rate + slope.error : slope.rate, forecast.earliest_epoch, forecast.earliest_seconds);
    reach(room > 0 ? slope.rate - slope.error : slope.rate, forecast.latest_epoch, forecast.latest_seconds);
  }

  forecast.planned_epochs = epochs ? epochs : host.plan.last_number;
  const bool knows_the_end = forecast.planned_epochs && !scope.is_timed() && has_verdict;
  double highest = course.startup_peak ? static_cast<double>(course.startup_peak->total()) : 0;
  // A log that counts from 0 ends one short, unless it says so itself, as in "Epoch 9/9".
  const bool ends_short = host.plan.first_number == 0 && epochs;
  const double final_number =
      knows_the_end ? static_cast<double>(*forecast.planned_epochs - (ends_short ? 1 : 0)) : last_number;
  for (const Epoch& epoch : course.epochs) {
    if (static_cast<double>(epoch.number) <= final_number || highest == 0)
      highest = std::max(highest, static_cast<double>(epoch.peak.total()));
  }
  const double ahead = final_number - last_number;
  if (ahead > 0) highest = std::max(highest, now + slope.rate * ahead);
  forecast.needed_error_bytes = Whole(slope.error * std::max(ahead, 0.0));
  const bool is_complete = ending.kind == EndingKind::kExited && ending.status == 0 && !epochs;
  const auto allowed = static_cast<double>(host.enforced_limit.bytes.value_or(0));
  // Unless a steady climb explains the kill, the job was on its way to a peak that nobody has seen.
  const bool climb_explains_kill = knows_the_end && slope.rate > 0 &&
                                   highest > std::min(allowed, static_cast<double>(forecast.limit_bytes.value_or(0)));
  const bool was_cut_off = ending.kind == EndingKind::kOomKilled && !climb_explains_kill;
  // Level time slices within the first epochs say nothing of what later ones bring, such as validation.
  const bool has_levelled = has_verdict && slope.rate <= 0 && !(scope.is_timed() && host.plan.first_number);
  forecast.needed_is_lower_bound = was_cut_off || (!knows_the_end && !is_complete && !has_levelled);
  // It needs more than it was allowed, unless others under the same limit took most of that.
  if (was_cut_off && ending.confidence == "confirmed" && highest > allowed / 2) highest = std::max(highest, allowed);
  forecast.needed_bytes = Whole(highest);
  if (forecast.limit_bytes && (*forecast.needed_bytes >= *forecast.limit_bytes || !forecast.needed_is_lower_bound)) {
    forecast.fits = *forecast.needed_bytes < *forecast.limit_bytes;
  }
  return forecast;
}

}  // namespace memcreep
