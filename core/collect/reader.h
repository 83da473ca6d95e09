// Takes readings of the process tree, at three prices: statuses alone, with the ledgers, or with a page walk too.
#pragma once

#include "core/collect/page_walk.h"
#include "core/collect/process_tree.h"

namespace memcreep {

class TreeReader {
 public:
  TreeReader(ProcessTree& tree, Interner& interner) : tree_(tree), walker_(interner, shared_) {}

  // Each lists the members that run, and `also`, which may have ended.
  journal::Reading Statuses(const Member* also = nullptr);
  journal::Reading Ledgers(const Member* also = nullptr);
  journal::Reading Walk(int64_t now_ns);

  // The statuses, with what one member stored about itself at a mark.
  journal::Reading OwnTotals(Member& member, Image& image, const ledger::Mark& mark);

  // Hands the named segments that the ledgers have noted to the measurement of shared memory.
  void TakeSegments();

  // A rough total in bytes from the statuses, good only for telling a new high.
  uint64_t Gauge();

 private:
  ProcessTree& tree_;
  SharedMemory shared_;
  PageWalker walker_;
};

}  // namespace memcreep
