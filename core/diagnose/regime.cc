#include "core/diagnose/regime.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/diagnose/student.h"

namespace memcreep {
namespace {

// The shares of drift in the noise that are tried.
constexpr std::array kDrifts = {0.005, 0.3, 1.0};
// Before the data are seen: one cut in two series, and a size of noise anywhere within a factor of e^6.
constexpr double kCutsPerSeries = 0.5;
constexpr double kLogRangeOfNoise = 6;
constexpr size_t kMostFitsInInterval = 16;

double LogSum(double a, double b) { return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b))); }

// Generalised least squares on one regime's differences. Jitter makes neighbouring differences opposite, so their
// covariance is tridiagonal, and is factored as they come.
class LeastSquares {
 public:
  LeastSquares(double drift, double usual_width) : drift_(drift), usual_width_(usual_width) {}

  void Add(const Point& from, const Point& to) {
    const double width = to.x - from.x;
    const double link = is_linked_ ? (drift_ - 1) / pivot_ : 0;
    pivot_ = 2 * (1 - drift_) + drift_ * width / usual_width_ - link * (drift_ - 1);
    y_ = to.y - from.y - link * y_;
    x_ = width - link * x_;
    yy_ += y_ * y_ / pivot_;
    xy_ += x_ * y_ / pivot_;
    xx_ += x_ * x_ / pivot_;
    log_determinant_ += std::log(pivot_);
    length_ += width;
    ++count_;
    is_linked_ = true;
  }
  void SkipJump() { is_linked_ = false; }

  size_t count() const { return count_; }
  double rate() const { return xy_ / xx_; }
  bool is_exact() const { return yy_ > 0 && Residue(rate(), 0) < 1e-12 * yy_; }
  double StandardError(double resolution) const {
    return std::sqrt(Residue(rate(), resolution) / static_cast<double>(count_ - 1) / xx_);
  }

  // The logarithm of the differences' density, with the size of the noise integrated out.
  double AsLevel(double resolution) const { return Density(count_, Residue(0, resolution)); }
  // Likewise with the slope, which may be any that gains up to `range`.
  double AsSlope(double resolution, double range) const {
    return Density(count_ - 1, Residue(rate(), resolution)) + std::log(length_ / (2 * range * std::sqrt(xx_)));
  }

 private:
  double Residue(double slope, double resolution) const {
    return std::max(yy_ - slope * xy_, 0.0) + static_cast<double>(count_) * resolution * resolution;
  }
  double Density(size_t degrees, double residue) const {
    const double half = static_cast<double>(degrees) / 2;
    int sign = 0;
    return lgamma_r(half, &sign) - half * std::log(std::numbers::pi * residue) - log_determinant_ / 2 -
           std::log(2 * kLogRangeOfNoise * kDrifts.size());
  }

  double drift_, usual_width_;
  double pivot_ = 1, x_ = 0, y_ = 0;
  double yy_ = 0, xy_ = 0, xx_ = 0, log_determinant_ = 0, length_ = 0;
  size_t count_ = 0;
  bool is_linked_ = false;
};

struct Fit {
  size_t begin;
  std::optional<size_t> jump;
  double level, slope;  // Logarithms of weights at first, and then the weights.
  double rate, standard_error;
  size_t degrees;
  bool is_exact;  // It slopes, and every point lies on its line.

  double weight() const { return level + slope; }
  double Below(double value) const { return StudentBelow((value - rate) / standard_error, degrees); }
};

class Fitter {
 public:
  Fitter(std::span<const Point> points, double resolution)
      : points_(points),
        resolution_(resolution),
        usual_width_((points.back().x - points.front().x) / static_cast<double>(points.size() - 1)),
        log_cut_(std::log(kCutsPerSeries / static_cast<double>(points.size()))) {
    const auto [low, high] = std::ranges::minmax(points, {}, &Point::y);
    range_ = high.y - low.y + resolution;
  }

  std::vector<Fit> LastRegimes(size_t least_differences) const {
    const std::vector<double> before = WeighBeginnings();
    std::vector<Fit> fits;
    for (size_t begin = 0; begin + 2 < points_.size(); ++begin) {
      AddFits(begin, std::nullopt, before[begin], least_differences, fits);
      // A late jump would otherwise leave too short a regime to judge.
      if (begin + 3 < points_.size())
        AddFits(begin, OddestStep(begin), before[begin] + log_cut_ - std::log(2 * range_), least_differences, fits);
    }
    return fits;
  }

 private:
  // For each point, the weight of all the ways to get there and begin a regime.
  std::vector<double> WeighBeginnings() const {
    std::vector<double> before(points_.size(), std::numeric_limits<double>::lowest());
    before[0] = 0;
    for (size_t begin = 0; begin + 3 < points_.size(); ++begin) {
      for (const double drift : kDrifts) {
        LeastSquares squares(drift, usual_width_);
        for (size_t end = begin + 1; end + 2 < points_.size(); ++end) {
          squares.Add(points_[end - 1], points_[end]);
          double weight = squares.AsLevel(resolution_);
          if (squares.count() > 1) weight = LogSum(weight, squares.AsSlope(resolution_, range_));
          before[end] = LogSum(before[end], before[begin] + log_cut_ + weight);
        }
      }
    }
    return before;
  }

  size_t OddestStep(size_t begin) const {
    std::vector<double> slopes;
    for (size_t i = begin + 1; i < points_.size(); ++i)
      slopes.push_back((points_[i].y - points_[i - 1].y) / (points_[i].x - points_[i - 1].x));
    std::vector<double> sorted = slopes;
    const auto middle = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, middle);
    const auto oddest = std::ranges::max_element(slopes, {}, [&](double slope) { return std::abs(slope - *middle); });
    return begin + 1 + (oddest - slopes.begin());
  }

  void AddFits(size_t begin, std::optional<size_t> jump, double prior, size_t least_differences,
               std::vector<Fit>& fits) const {
    for (const double drift : kDrifts) {
      LeastSquares squares(drift, usual_width_);
      for (size_t i = begin + 1; i < points_.size(); ++i) {
        if (i == jump) {
          squares.SkipJump();
        } else {
          squares.Add(points_[i - 1], points_[i]);
        }
      }
      const bool may_slope = squares.count() >= least_differences;
      fits.push_back({begin, jump, prior + squares.AsLevel(resolution_),
                      may_slope ? prior + squares.AsSlope(resolution_, range_) : std::numeric_limits<double>::lowest(),
                      squares.rate(), squares.StandardError(resolution_), squares.count() - 1, squares.is_exact()});
    }
  }

  std::span<const Point> points_;
  double resolution_, usual_width_, log_cut_, range_;
};

double Quantile(const std::vector<Fit>& fits, double share) {
  double all = 0;
  double low = fits[0].rate;
  double high = low;
  for (const Fit& fit : fits) {
    all += fit.weight();
    low = std::min(low, fit.rate - 13 * fit.standard_error);  // The 97.5% point with one degree of freedom.
    high = std::max(high, fit.rate + 13 * fit.standard_error);
  }
  for (int round = 0; round < 40; ++round) {
    const double middle = std::midpoint(low, high);
    double below = 0;
    for (const Fit& fit : fits) below += fit.weight() * fit.Below(middle);
    (below < share * all ? low : high) = middle;
  }
  return std::midpoint(low, high);
}

}  // namespace

Regime FitLastRegime(std::span<const Point> points, size_t least_differences, double resolution) {
  std::vector<Fit> fits = Fitter(points, resolution).LastRegimes(least_differences);
  double best = fits[0].level;
  for (const Fit& fit : fits) best = std::max({best, fit.level, fit.slope});
  double rising = 0;
  double not_rising = 1e-30;
  for (Fit& fit : fits) {
    fit.level = std::exp(fit.level - best);
    fit.slope = std::exp(fit.slope - best);
    const double falls = fit.slope > 1e-12 ? std::clamp(fit.Below(0), 0.0, 1.0) : 1;
    rising += fit.slope * (1 - falls);
    not_rising += fit.level + fit.slope * falls;
  }

  // A level regime is given the slope that fits it too, so that the interval says what it could hide.
  std::ranges::stable_sort(fits, std::greater(), &Fit::weight);
  fits.resize(std::min(fits.size(), kMostFitsInInterval));
  std::erase_if(fits, [least = fits[0].weight() / 1000](const Fit& fit) { return fit.weight() < least; });
  const Fit& likeliest = fits[0];
  if (likeliest.is_exact && likeliest.begin == 0 && !likeliest.jump)
    return {likeliest.rate, likeliest.rate, likeliest.rate, rising / not_rising};
  return {Quantile(fits, 0.5), Quantile(fits, 0.025), Quantile(fits, 0.975),
          rising / not_rising, likeliest.begin,       likeliest.jump};
}

}  // namespace memcreep
