#include "preload/tables/mapping_table.h"

namespace memcreep::shim {
namespace {

uint64_t Priority(uint32_t id) { return ledger::Mix(ledger::Mix(0, id), id); }

}  // namespace

bool MappingTable::Insert(const Range& range) {
  uint32_t id = free_;
  if (id != 0) {
    free_ = record(id).left;
  } else if (const auto index = file_.Append(ledger::kMappings)) {
    id = *index + 1;
  } else {
    return false;
  }
  ledger::Mapping& fresh = record(id);
  // The record must be seen to be free before it is seen to change.
  std::atomic_thread_fence(std::memory_order_release);
  fresh.stack = range.stack;
  fresh.forks_before = range.forks_before;
  fresh.kind = range.kind;
  fresh.counts_as_live = range.counts_as_live;
  fresh.begin.store(range.begin, std::memory_order_relaxed);
  fresh.end.store(range.end, std::memory_order_release);

  uint32_t* link = &root_;
  while (*link != 0 && Priority(*link) > Priority(id)) link = ChildToward(*link, range.begin);
  // The subtree that was here is split between the new record's two sides.
  uint32_t* lower = &fresh.left;
  uint32_t* higher = &fresh.right;
  for (uint32_t rest = *link; rest != 0;) {
    uint32_t*& side = BeginOf(rest) < range.begin ? lower : higher;
    *side = rest;
    side = ChildToward(rest, range.begin);
    rest = *side;
  }
  *lower = *higher = 0;
  *link = id;
  return true;
}

std::optional<Range> MappingTable::Find(uintptr_t begin, uintptr_t end) const {
  const ledger::Mapping* found = nullptr;
  for (uint32_t id = root_; id != 0;) {
    const bool ends_later = record(id).end.load(std::memory_order_relaxed) > begin;
    if (ends_later) found = &record(id);
    id = ends_later ? record(id).left : record(id).right;
  }
  if (found == nullptr || found->begin >= end) return std::nullopt;
  return Range{found->begin, found->end, found->stack, found->forks_before, found->kind, found->counts_as_live};
}

void MappingTable::Unlink(uintptr_t begin) {
  uint32_t* link = &root_;
  while (BeginOf(*link) != begin) link = ChildToward(*link, begin);
  const uint32_t id = *link;
  uint32_t lower = record(id).left;
  uint32_t higher = record(id).right;
  while (lower != 0 && higher != 0) {
    const bool lower_wins = Priority(lower) > Priority(higher);
    uint32_t& winner = lower_wins ? lower : higher;
    *link = winner;
    link = lower_wins ? &record(winner).right : &record(winner).left;
    winner = *link;
  }
  *link = lower | higher;
  record(id).end.store(0, std::memory_order_release);
  record(id).left = free_;
  free_ = id;
}

}  // namespace memcreep::shim
