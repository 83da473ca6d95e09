// The job's live mappings. munmap and MAP_FIXED cut ranges anywhere, so these need an ordered tree, here a treap.
//
// The caller holds `lock`. The collector ignores the tree, scans the records, and trusts them only as far as the
// kernel's own list agrees.
#pragma once

#include "preload/os/bounded_lock.h"
#include "preload/tables/ledger_file.h"

namespace memcreep::shim {

struct Range {
  uintptr_t begin, end;
  ledger::StackId stack;
  uint32_t forks_before;
  ledger::Kind kind;
  bool counts_as_live;
};

class MappingTable {
 public:
  explicit MappingTable(LedgerFile& file) : file_(file) {}

  // `range` must overlap nothing in the table.
  bool Insert(const Range& range);

  // The first range that overlaps [begin, end).
  std::optional<Range> Find(uintptr_t begin, uintptr_t end) const;

  // Takes [begin, end) out of the table, and calls `cut(piece, whole)` for each range that loses a piece.
  template <typename Cut>
  void Erase(uintptr_t begin, uintptr_t end, Cut cut) {
    while (const std::optional<Range> range = Find(begin, end)) {
      Unlink(range->begin);
      Range before = *range;
      Range piece = *range;
      Range after = *range;
      before.end = piece.begin = std::max(begin, range->begin);
      after.begin = piece.end = std::min(end, range->end);
      if (before.begin < before.end) Insert(before);
      if (after.begin < after.end) Insert(after);
      cut(piece, piece.begin == range->begin && piece.end == range->end);
    }
  }

  BoundedLock lock;

 private:
  ledger::Mapping& record(uint32_t id) const { return file_.At<ledger::Mapping>(ledger::kMappings, id - 1); }
  uintptr_t BeginOf(uint32_t id) const { return record(id).begin.load(std::memory_order_relaxed); }
  uint32_t* ChildToward(uint32_t id, uintptr_t begin) const {
    return begin < BeginOf(id) ? &record(id).left : &record(id).right;
  }
  void Unlink(uintptr_t begin);

  LedgerFile& file_;
  uint32_t root_ = 0;
  uint32_t free_ = 0;  // Linked through `left`.
};

}  // namespace memcreep::shim
