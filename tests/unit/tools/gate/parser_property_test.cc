// The fuzzers' properties on seeded inputs, and the committed recording of format version 1.
#include <catch2/catch.hpp>

#include "absl/strings/str_replace.h"
#include "tests/fuzz/journal_changes.h"
#include "tests/fuzz/recorded_input.h"
#include "tests/fuzz/sample_journal.h"
#include "tests/fuzz/seeded.h"
#include "tests/fuzz/typed_input.h"

namespace memcreep::fuzz {
namespace {

const char* const kFixtureRecording = MEMCREEP_FIXTURES "/recording-v1";
const char* const kFixtureReport = MEMCREEP_FIXTURES "/report-v1.json";

// The collector's, which is the largest.
std::string FixtureJournal() {
  std::string largest;
  for (const auto& entry : std::filesystem::directory_iterator(kFixtureRecording)) {
    if (entry.file_size() > largest.size()) largest = ReadFile(entry.path()).value();
  }
  return largest;
}

TEST_CASE("the committed recording and its JSON report tell of the same leak") {
  const Comparison comparison = Compare(OpenDigest(kFixtureReport).value(), OpenDigest(kFixtureRecording).value());
  CHECK(comparison.now.ended_well);
  REQUIRE(comparison.growing.size() == 1);
  CHECK(comparison.growing[0].change == Change::kSame);
  CHECK_THAT(comparison.growing[0].latest().site->function, Catch::EndsWith("KeepResults"));
  CHECK(*comparison.growing[0].latest().growth.bytes_per_epoch == Approx(4 * kMiB).epsilon(0.02));
  CHECK(comparison.held.empty());
}

TEST_CASE("a baseline may lack an account, or have one that this release does not know") {
  const std::string text = ReadFile(kFixtureReport).value();
  const Accounts whole = ParseDigest(text).value().peak.value();
  const Accounts other = ParseDigest(absl::StrReplaceAll(text, {{"\"heap\":", "\"pinned\":"}})).value().peak.value();
  REQUIRE(whole[Account::kHeap] > 0);
  CHECK(other[Account::kHeap] == 0);
  CHECK(other.total() == whole.total());
}

TEST_CASE("a journal that is cut at any byte is read up to its last whole record") {
  std::string bytes(kJournalMagic);
  std::vector<size_t> ends = {bytes.size()};
  ReadJournal(FixtureJournal(), [&](journal::Record& record) {
    if (bytes.size() < 3000) ends.push_back((bytes += EncodeRecord(record)).size());
  });
  REQUIRE(ends.size() > 4);
  for (size_t size = ends[0]; size <= bytes.size(); ++size) {
    size_t records = 0;
    const JournalEnd end = ReadJournal(std::string_view(bytes).substr(0, size), [&](journal::Record&) { ++records; });
    REQUIRE(records + 1 == static_cast<size_t>(std::ranges::upper_bound(ends, size) - ends.begin()));
    REQUIRE(end.offset == ends[records]);
    REQUIRE(end.kind == (size == ends[records] ? JournalEnd::kWhole : JournalEnd::kCutShort));
  }
}

TEST_CASE("a changed bit in a journal is noticed") {
  const std::string whole = FixtureJournal();
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string bytes = whole;
    const size_t at = kJournalMagic.size() + random() % (bytes.size() - kJournalMagic.size());
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8));
    const JournalEnd end = ReadJournal(bytes, [](journal::Record&) {});
    REQUIRE(end.kind == JournalEnd::kDamaged);
    REQUIRE(end.offset <= at);
  }
}

TEST_CASE("a ledger that was left behind is a whole recording") {
  const SampleLedger sample;
  Recording recording;
  FoldLeftoverLedger(sample.view(), false, recording.hosts["host"], recording);
  recording.Sort();
  const Report report = Analyze(recording);
  CHECK(report.ending.kind == EndingKind::kSignalled);
  CHECK(report.ending.epoch == 8);
  REQUIRE(report.diagnosis.verdict == Verdict::kGrowing);
  CHECK(report.diagnosis.findings[0].growth.bytes_per_epoch.value() == Approx(4 * kMiB));
  CHECK(report.frames[report.diagnosis.findings[0].site.value()].line == 7);
}

TEST_CASE("the fuzzer's first journal is a whole recording, and stays readable at any time on the clock") {
  const auto analyze = [](std::optional<int64_t> started_ns) {
    Recording recording;
    ReadJournal(SampleJournal(), [&](journal::Record& record) {
      for (journal::Process& process : *record.mutable_processes())
        process.set_started_ns(started_ns.value_or(process.started_ns()));
      recording.Add(recording.hosts["host"], record);
    });
    recording.Sort();
    return Analyze(recording);
  };
  CHECK(analyze(std::nullopt).diagnosis.verdict == Verdict::kGrowing);
  CHECK(analyze(INT64_MIN).seconds == analyze(0).seconds);
}

// A fuzzer made it. The read past a series' end that it caused shows under AddressSanitizer.
TEST_CASE("a block that shrinks across a restart is read within bounds") {
  REQUIRE_NOTHROW(FuzzJournal(ReadFile(MEMCREEP_FIXTURES "/falls-across-a-restart.journal").value()));
}

TEST_CASE("damaged journals, ledgers and baselines are survived", "[simulation]") {
  const std::string journal = FixtureJournal();
  const std::string baseline = ReadFile(kFixtureReport).value();
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round) {
    CAPTURE(round);
    const std::string damaged = WithBytesChanged(journal, 12, random);
    REQUIRE_NOTHROW(FuzzJournal(damaged));
    REQUIRE_NOTHROW(FuzzJournal(WithChecksumsMended(damaged)));
    REQUIRE_NOTHROW(FuzzJournal(WithFieldChanged(journal, random)));
    REQUIRE_NOTHROW(FuzzLedger(WithBytesChanged(std::string(4 + round, '\xff'), 400, random)));
    REQUIRE_NOTHROW(FuzzBaseline(WithBytesChanged(baseline, 2, random)));
  }
}

TEST_CASE("any size and any suppressions can be parsed") {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const std::string size = Shuffled({"0", "7", "999999999", ".", " ", "k", "G", "P", "i", "B", "/"}, 6, random);
    std::string file;
    for (int line = 0; line < 3; ++line)
      file += "leak:" + Shuffled({"a", "b", "ab", "*", "^", "$", " ", "#"}, 6, random) + "\n";
    CAPTURE(size, file);
    REQUIRE_NOTHROW(FuzzSize(size));
    REQUIRE_NOTHROW(FuzzSuppressions(file));
  }
}

}  // namespace
}  // namespace memcreep::fuzz
