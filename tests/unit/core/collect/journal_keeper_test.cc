#include "core/collect/journal_keeper.h"

#include <catch2/catch.hpp>

namespace memcreep {
namespace {

TEST_CASE("a journal that cannot be written keeps a bounded backlog, and resumes with a note of the gap") {
  const std::filesystem::path directory =
      std::filesystem::temp_directory_path() / ("keeper-" + std::to_string(getpid()));
  JournalKeeper keeper(directory / "host", {});
  const int records = GENERATE(3, 100);
  for (int i = 1; i <= records; ++i) {
    journal::Record record;
    record.add_texts()->set_id(i);
    record.add_marks()->set_label(std::string(100'000, 'x'));
    CHECK(keeper.Append(record, InstantAt(i)) ==
          (i <= 42 ? JournalKeeper::Fate::kWaiting : JournalKeeper::Fate::kDropped));
  }
  std::filesystem::create_directory(directory);
  CHECK(keeper.Append({}, InstantAt(500)) == JournalKeeper::Fate::kWritten);

  journal::Record all;
  const JournalEnd end = ReadJournal(ReadFile(directory / "host.journal").value(), [&](auto& r) { all.MergeFrom(r); });
  CHECK(end.kind == JournalEnd::kWhole);
  CHECK(all.texts_size() == records);
  CHECK(all.marks_size() == std::min(records, 42));
  REQUIRE(all.gaps_size() == 1);
  CHECK(std::tuple(all.gaps(0).begin_ns(), all.gaps(0).end_ns(), all.gaps(0).lost_readings()) ==
        std::tuple(1, 500, records > 42));
  CHECK(std::filesystem::remove_all(directory) == 2);
}

}  // namespace
}  // namespace memcreep
