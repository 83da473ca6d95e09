// Everything that memcreep knows of a job, as one value. Renderers format it and compute nothing.
#pragma once

#include "core/model/assessment.h"
#include "core/model/books.h"

namespace memcreep {

struct Report : Books, Assessment {
  // `host` is one of `hosts`.
  const Forecast& ForecastOf(const Host& host) const { return forecasts[&host - hosts.data()]; }

  std::vector<std::string> AllNotices() const {
    std::vector<std::string> all = notices;
    all.insert(all.end(), caveats.begin(), caveats.end());
    return all;
  }
};

}  // namespace memcreep
