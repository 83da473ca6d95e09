// Picks one process and one rising sequence of epochs from the candidates on a host.
#pragma once

#include "core/model/books.h"
#include "core/recording/recording.h"

namespace memcreep {

struct Boundary {
  int64_t number;  // Of the epoch that it opens.
  int64_t time_ns;
  uint64_t process;
  int life;
  int stage = 0;        // How many times the numbers had started again, as in a new fold or after a requeue.
  double position = 0;  // Units of the job's count since the first boundary, through all stages. It only rises.
};

struct Boundaries {
  EpochSource source = EpochSource::kTime;
  std::vector<Boundary> list;
  std::string unit = "epoch";  // What the job counts, in the singular.
  int64_t planned = 0;
  bool is_relayed = false;
  bool log_was_buffered = false;  // Several epochs came in one write, so their times mean nothing.
};

// `sizes` has each process's highest memory. Where two name the same epochs, the larger is the trainer.
Boundaries ChooseBoundaries(const HostRecording& host, const absl::flat_hash_map<uint64_t, uint64_t>& sizes);

}  // namespace memcreep
