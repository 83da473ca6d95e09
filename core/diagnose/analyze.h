// From a recording to its report. Pure: no file and no clock is read here, or anywhere in this directory.
#pragma once

#include "core/model/report.h"

namespace memcreep {

struct Recording;

// "Would it fit?"
struct Question {
  std::optional<int64_t> limit_bytes;
  std::optional<int64_t> epochs;
};

Report Analyze(const Recording& recording, Question question = {});

}  // namespace memcreep
