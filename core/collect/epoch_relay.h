// Tells the other hosts' collectors when rank 0 begins an epoch, since often no other rank logs. It needs no lock and
// no common clock: the epoch is one small, self-checking record in a file of the recording.
#pragma once

#include "core/base/system.h"
#include "core/recording/journal.pb.h"

namespace memcreep {

class EpochRelay {
 public:
  explicit EpochRelay(const std::filesystem::path& recording) : path_(recording / "epoch") {}

  // Only the first mark of each epoch is passed on.
  void Announce(const journal::Mark& mark);

  // The announced epoch, if it has changed since the last call.
  std::optional<journal::Mark> Poll();

 private:
  std::filesystem::path path_;
  std::string last_seen_;
  std::optional<std::pair<uint64_t, int64_t>> announced_;  // The process and the number.
};

}  // namespace memcreep
