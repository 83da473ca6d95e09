// Says on stderr that a running job is on course to hit its memory limit. Loading data can look like that, so it
// speaks again if that growth stops and another takes over.
#pragma once

#include <set>

#include "core/recording/load.h"

namespace memcreep {

class EarlyWarning {
 public:
  EarlyWarning(const MovablePath& recording, bool enabled);

  // Looks at the recording if it is time to, and returns how long it is until the next look.
  Duration Poll();

 private:
  const MovablePath& recording_;
  RecordingFollower follower_;
  bool enabled_;
  Instant started_, next_;
  std::set<std::string> subjects_;  // Of the warnings so far.
};

}  // namespace memcreep
