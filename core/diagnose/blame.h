// Shares a span's growth out among causes and sites.
#pragma once

#include "core/diagnose/site_trends.h"

namespace memcreep {

struct Blame {
  std::vector<Finding> findings;  // The one whose cure does the most comes first.
  Trend sum;                      // Of their rates.
  bool is_settling = false;       // The allocator's slack rose, but by too little to call it growth.
};

// `total` is the trend of `floors`, which leave out what workers copy and what is filling.
Blame BlameGrowth(const Evidence& evidence, const SiteTrends& sites, const Points& floors, const Trend& total,
                  const Trend& copying);

}  // namespace memcreep
