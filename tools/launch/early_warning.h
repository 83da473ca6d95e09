// Says once on stderr that a running job is on course to hit its memory limit.
#pragma once

#include "core/base/system.h"

namespace memcreep {

class EarlyWarning {
 public:
  EarlyWarning(const MovablePath& recording, bool enabled);

  // Looks at the recording if it is time to, and returns how long it is until the next look.
  Duration Poll();

 private:
  const MovablePath& recording_;
  bool enabled_;
  Instant started_, next_;
};

}  // namespace memcreep
