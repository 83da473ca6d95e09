// One line of `memcreep doctor`.
#pragma once

#include <string>
#include <vector>

#include "tools/render/terminal.h"

namespace memcreep {

struct Remark {
  enum class Sight { kSeen, kPartly, kUnseen, kFact };

  Sight sight;
  std::string topic;
  std::string text;
};

using Remarks = std::vector<Remark>;

// The remarks as a table, and one sentence that sums them up.
std::string RenderRemarks(const Remarks& remarks, const Style& style);

}  // namespace memcreep
