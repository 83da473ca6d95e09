// Judges one series of floors, with the ages of its survivors where they are known. Pure: docs/verdict.md has the
// method and its measured error rates.
#pragma once

#include <cmath>

#include "core/diagnose/shapes.h"

namespace memcreep {

inline constexpr size_t kLeastDifferences = 4;
// For one series. Noise passes this about three times in a thousand.
inline constexpr double kOddsOfGrowth = 20;

struct Standard {
  double least_gain = 0;  // Less than this over the whole series is not worth calling growth. Above zero.
  double tests = 1;       // How many series share the one budget of false alarms.
  // The share of the series at its end in which the job may be doing something else, such as a last evaluation.
  double coda = 0;
  double grain = 0;         // The bytes that one sample stands for, if the series is made of samples of small blocks.
  bool is_one_site = true;  // Otherwise its steps may have nothing to do with each other.
  double most_drift = INFINITY;  // A sound job's memory does not wander by more than this.
};

struct Trend {
  enum Shape { kUnknown, kFlat, kGrowing, kStep, kPlateau } shape = kUnknown;
  double rate = 0, error = 0;  // Per unit of x in the last regime, and half of the 95% interval.
  double upper = 0;            // The most that the evidence allows. Never below zero.
  double odds = 0;             // That the last regime rises.
  double since = 0;            // The x at which that regime began.
  double rise = 0;             // Of a step or a plateau, or of a jump in a growing series.
  double at = 0;               // The x by which that rise was over.
  std::optional<Bend> bend;

  bool grows() const { return shape == kGrowing; }
};

// `survivors` gives, for the x of each floor that it covers, the bytes born by then that were alive at its last.
Trend JudgeTrend(std::span<const Point> floors, const Standard& standard, std::span<const Point> survivors = {});

}  // namespace memcreep
