#include "core/collect/reader.h"

namespace memcreep {
namespace {

journal::ProcessReading* EntryOf(journal::Reading& reading, const Member& member) {
  auto& entries = *reading.mutable_processes();
  const auto found = std::ranges::find(entries, member.process.id(), &journal::ProcessReading::process);
  return found != entries.end() ? &*found : nullptr;
}

// Writes the holdings that differ from what the journal has for this member.
void WriteChanges(const Holdings& now, bool walked, Member& member, journal::Detail& detail) {
  Holdings& journaled = member.journaled_holdings;
  absl::erase_if(journaled, [&](const auto& entry) {
    // The main thread's stack is in no ledger either.
    const bool unseen = IsSeenOnlyByWalks(entry.first.kind) || entry.first == HoldingKey{journal::Holding::THREAD};
    const bool gone = !now.contains(entry.first) && (walked || !unseen);
    if (gone) AddHolding(entry.first, {}, detail);
    return gone;
  });
  for (const auto& [key, held] : now) {
    Held& before = journaled[key];
    if (walked ? before == held : before.bytes == held.bytes && before.blocks == held.blocks) continue;
    AddHolding(key, before = held, detail);
  }
}

}  // namespace

journal::Reading TreeReader::Statuses(const Member* also) {
  journal::Reading reading;
  for (Member& member : tree_.members()) {
    if (&member != also && (member.ended || !member.status)) continue;
    member.noteworthy = true;
    const proc::Status status = member.status.value_or(proc::Status{});
    journal::ProcessReading& entry = *reading.add_processes();
    entry.set_process(member.process.id());
    entry.set_anon_kib(status.anon_kib);
    entry.set_file_kib(status.file_kib);
    entry.set_shmem_kib(status.shmem_kib);
    entry.set_swap_kib(status.swap_kib);
    entry.set_page_tables_kib(status.page_tables_kib);
    entry.set_threads(status.threads);
  }
  return reading;
}

journal::Reading TreeReader::Ledgers(const Member* also) {
  journal::Reading reading = Statuses(also);
  for (Member& member : tree_.members()) {
    journal::ProcessReading* entry = member.ledger() != nullptr ? EntryOf(reading, member) : nullptr;
    if (entry != nullptr) WriteChanges(member.ledger()->LiveHoldings(), false, member, *entry->mutable_detail());
  }
  return reading;
}

journal::Reading TreeReader::OwnTotals(Member& member, Image& image, const ledger::Mark& mark) {
  journal::Reading reading = Statuses(&member);
  journal::ProcessReading& entry = *EntryOf(reading, member);
  CopyOwnStatus(mark, entry);
  if (const auto holdings = image.fold.OwnHoldings(mark))
    WriteChanges(*holdings, false, member, *entry.mutable_detail());
  return reading;
}

journal::Reading TreeReader::Walk(int64_t now_ns) {
  std::list<std::pair<Member*, WalkResult>> results;
  std::vector<std::pair<uint64_t, Holdings*>> holdings;
  bool lost_one = false;
  TakeSegments();
  shared_.Begin();
  for (Member& member : tree_.members()) {
    if (member.ended || !member.status) continue;
    const AddressSpace space(member.directory.get());
    if (space.was_refused()) member.process.set_pages_unreadable(true);
    // A process that is exiting gives an empty or a shortened list.
    const auto status = proc::ParseStatus(ReadFileAt(member.directory.get(), "status").value_or(""));
    if (!status) {
      lost_one = true;
      member.status.reset();
    }
    if (!status || space.areas().empty()) continue;
    member.status = status;
    const Member* parent = member.process.forked() ? tree_.Find(member.process.parent()) : nullptr;
    const bool shares = parent != nullptr && !parent->ended;
    const WalkSubject subject{member.process.id(), member.ledger(), shares ? parent->ledger() : nullptr, shares};
    results.emplace_back(&member, walker_.Walk(subject, space));
    holdings.emplace_back(subject.process, &results.back().second.holdings);
    shared_.AddDescriptors(subject.process, member.directory.get());
  }
  shared_.Charge(holdings);

  journal::Reading reading = Statuses();
  reading.set_approximate(lost_one);
  // The walks no longer add up: the pages that it shared have gone to the others meanwhile.
  if (lost_one) return reading;
  for (auto& [member, result] : results) {
    journal::Detail& detail = *EntryOf(reading, *member)->mutable_detail();
    WriteChanges(result.holdings, true, *member, detail);
    *detail.mutable_walk() = result.walk;
    member->threads.Read(member->directory.get(), member->ledger(), now_ns, detail);
  }
  return reading;
}

void TreeReader::TakeSegments() {
  for (Member& member : tree_.members()) {
    for (const auto& image : member.images) {
      const ledger::View& view = image->fold.view();
      uint64_t& next = image->next_segment;
      for (next = view.OldestInRing(ledger::kSegments, next);; ++next) {
        const auto* segment = view.InRing<const ledger::Segment>(ledger::kSegments, next);
        if (segment == nullptr || segment->serial != next + 1) break;
        shared_.NoteSegment(ledger::Terminated(segment->path), member.process.id(), image->fold.Stack(segment->stack));
      }
    }
  }
}

uint64_t TreeReader::Gauge() {
  uint64_t kib = 0;
  for (const Member& member : tree_.members()) {
    if (member.ended || !member.status) continue;
    const uint64_t own = member.status->anon_kib + member.status->swap_kib;
    const uint64_t inherited = member.process.forked() ? member.process.anon_kib_at_fork() : 0;
    kib += own - std::min(own, inherited) + member.status->shmem_kib;
  }
  return kib * 1024;
}

}  // namespace memcreep
