// Asks /proc/PID/pagemap which pages of a range are resident, and which of those the process shares with nobody.
#pragma once

#include "core/kernel/kernel.h"

namespace memcreep {

class PageMap {
 public:
  struct Bytes {
    uint64_t resident = 0;  // Present or swapped.
    uint64_t exclusive = 0;
  };

  PageMap(const Kernel& kernel, const std::string& process) : fd_(kernel.Open(process + "/pagemap")) {}

  // A range over 256 MiB is estimated from evenly spaced windows. Nothing if the file may not be read.
  std::optional<Bytes> Count(uint64_t begin, uint64_t end) const;

 private:
  bool CountExactly(uint64_t begin, uint64_t end, Bytes& bytes) const;

  UniqueFd fd_;
};

}  // namespace memcreep
