#include <catch2/catch.hpp>
#include <fstream>

#include "core/ledger/directory.h"
#include "core/recording/journal.h"
#include "tools/support/open_report.h"

namespace memcreep {
namespace {

using journal::Reading;

constexpr int64_t kSecond = std::nano::den;
constexpr int kStacks = 30;

// Stack n is line n. Line 1 leaks 1 MiB an epoch, line 2 has one great peak, and line 3 changes once, early on.
class LongJob {
 public:
  static journal::Record Opening() {
    journal::Record record;
    journal::Text& file = *record.add_texts();
    file.set_id(1);
    file.set_text("/job/train.py");
    for (int line = 1; line <= kStacks; ++line) {
      journal::Frame& frame = *record.add_frames();
      frame.set_id(line);
      frame.set_is_python(true);
      frame.set_place(1);
      frame.set_where(line);
      journal::Stack& stack = *record.add_stacks();
      stack.set_id(line);
      stack.set_frame(line);
    }
    journal::Process& process = *record.add_processes();
    process.set_id(1);
    process.set_ledger(1);
    process.set_period(1);
    return record;
  }

  // Its numbers start again after 1,000.
  journal::Record Epoch(int64_t count) {
    journal::Record record;
    journal::Mark& mark = *record.add_marks();
    mark.set_process(1);
    mark.set_number((count - 1) % 1000 + 1);
    mark.set_time_ns(60 * kSecond * count);
    Add(record, Reading::BOUNDARY, mark.time_ns(), {{1, count}, {2, 0}, {4 + count % (kStacks - 3), 1}});
    Add(record, Reading::PERIODIC, mark.time_ns() + kSecond, {{2, count == 777 ? 5000 : 2}});
    if (count == 333) Add(record, Reading::PERIODIC, mark.time_ns() + 2 * kSecond, {{3, 17}});
    for (const int second : {3, 4, 5, 6}) Add(record, Reading::TICK, mark.time_ns() + second * kSecond, {});
    return record;
  }

 private:
  void Add(journal::Record& record, Reading::Cause cause, int64_t time_ns, const std::map<int64_t, int64_t>& mib) {
    Reading& reading = *record.add_readings();
    reading.set_cause(cause);
    reading.set_time_ns(time_ns);
    journal::ProcessReading& entry = *reading.add_processes();
    entry.set_process(1);
    for (const auto& [stack, held] : mib) {
      journal::Holding& holding = *entry.mutable_detail()->add_holdings();
      holding.set_stack(stack);
      holding.set_bytes(held * kMiB);
      total_ += held - std::exchange(held_[stack], held);
    }
    entry.set_anon_kib(total_ * 1024);
  }

  std::map<int64_t, int64_t> held_;
  int64_t total_ = 10;
};

Recording Recorded(size_t room) {
  Recording recording{.room_of_host = room};
  HostRecording& host = recording.hosts["host"];
  journal::Record record = LongJob::Opening();
  recording.Add(host, record);
  LongJob job;
  for (int count = 1; count <= 1800; ++count) recording.Add(host, record = job.Epoch(count));
  recording.Sort();
  return recording;
}

TEST_CASE("thinned readings tell the same story") {
  const Report whole = Analyze(Recorded(SIZE_MAX));
  const auto [room, keeps_epochs] = GENERATE(std::pair(size_t{2} << 20, true), std::pair(size_t{200} << 10, false));
  const Recording recording = Recorded(room);
  const HostRecording& host = recording.hosts.at("host");
  CHECK(host.reading_bytes <= room);
  CHECK(host.readings.size() < Recorded(SIZE_MAX).hosts.at("host").readings.size());
  const Report thin = Analyze(recording);
  CHECK((thin.epochs.size() == 1800) == keeps_epochs);
  CHECK(host.has_lost_rounds != keeps_epochs);
  CHECK(thin.epochs.back().position == whole.epochs.back().position);
  CHECK(thin.epochs.back().stage == 1);
  REQUIRE(thin.diagnosis.verdict == Verdict::kGrowing);
  CHECK(thin.frames[*thin.diagnosis.findings[0].site].line == 1);
  CHECK(*thin.diagnosis.findings[0].growth.bytes_per_epoch == Approx(kMiB).epsilon(0.02));
  CHECK(thin.peak->total() == whole.peak->total());
  const auto by_line = [](const Report& report) {
    std::map<uint32_t, int64_t> held;
    for (const Share& share : report.last->shares.List())
      held[report.frames[*report.stacks[share.stack].site].line] = share.bytes;
    return held;
  };
  CHECK(by_line(thin) == by_line(whole));
  CHECK(by_line(thin).at(3) == 17 * kMiB);
}

TEST_CASE("a follower reads each record once, and waits for one that is half written") {
  std::string name = std::filesystem::temp_directory_path() / "follow-XXXXXX";
  const std::filesystem::path directory = mkdtemp(name.data());
  const std::filesystem::path ledgers = directory / (std::string(ledger::kLedgersPrefix) + "host-1-a.b");
  std::filesystem::create_directory(ledgers);
  const UniqueFd collector = OpenAt(AT_FDCWD, ledgers.c_str(), O_DIRECTORY);
  flock(collector.get(), LOCK_EX);
  journal::Record opening = LongJob::Opening();
  opening.mutable_host()->set_key(std::string(ledger::HostKeyOfLedgers(ledgers.filename().native())));
  LongJob job;
  std::ofstream file(directory / "host.journal");
  const std::string first = std::string(kJournalMagic) + EncodeRecord(opening) + EncodeRecord(job.Epoch(1));
  const std::string second = EncodeRecord(job.Epoch(2));
  RecordingFollower follower;
  const auto readings_after = [&](const std::string& more) {
    file << more << std::flush;
    REQUIRE(follower.Update(directory).ok());
    return follower.recording().hosts.begin()->second.readings.size();
  };
  CHECK(readings_after(first + second.substr(0, 20)) == 6);
  // What has been read is not read again.
  std::fstream(directory / "host.journal") << std::string(first.size(), '!');
  CHECK(readings_after("") == 6);
  CHECK(readings_after(second.substr(20)) == 12);
  CHECK(follower.recording().hosts.begin()->second.running);
  CHECK(follower.recording().notices.empty());
  std::filesystem::remove_all(directory);
}

}  // namespace
}  // namespace memcreep
