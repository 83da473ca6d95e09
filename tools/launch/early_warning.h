// Says once on stderr that a running job is on course to hit its memory limit.
#pragma once

#include <filesystem>

#include "core/analyze/analyze.h"

namespace memcreep {

class EarlyWarning {
 public:
  EarlyWarning(std::filesystem::path recording, bool enabled, std::optional<int64_t> limit_bytes);

  // Looks at the recording if it is time to, and returns how long it is until the next look.
  int64_t Poll();

 private:
  std::filesystem::path recording_;
  bool enabled_;
  Question question_;
  int64_t started_ns_, next_ns_;
};

}  // namespace memcreep
