#include "core/collect/epoch_relay.h"

#include <fcntl.h>

#include "core/recording/journal.h"

namespace memcreep {

void EpochRelay::Announce(const journal::Mark& mark) {
  const std::pair epoch(mark.process(), mark.number());
  if (std::exchange(announced_, epoch) == epoch) return;
  journal::Record record;
  journal::Mark& relayed = *record.add_marks();
  relayed.set_kind(journal::Mark::RELAYED);
  relayed.set_process(mark.process());  // It tells the other hosts of a restart.
  relayed.set_number(mark.number());
  relayed.set_planned(mark.planned());
  relayed.set_sequence(mark.sequence());
  // Written in place: a network file system shows new content at the next open, but may hide a rename for a minute.
  const UniqueFd fd = OpenAt(AT_FDCWD, path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW);
  WriteAll(fd.get(), std::string(kJournalMagic) + EncodeRecord(record));
}

std::optional<journal::Mark> EpochRelay::Poll() {
  std::string content = ReadFile(path_, 4096).value_or("");
  if (content == last_seen_) return std::nullopt;
  last_seen_ = std::move(content);
  std::optional<journal::Mark> mark;
  ReadJournal(last_seen_, [&](const journal::Record& record) {
    if (!mark && !record.marks().empty()) mark = record.marks(0);
  });
  return mark;
}

}  // namespace memcreep
