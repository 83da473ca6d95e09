// Writes the recording of a job of 64 hosts with 8 ranks each, in which rank 2 of the last host leaks and only rank 0
// logs. Ticks and readings come as often as a collector takes them, and each host has a clock of its own.
//
// Usage: many_ranks DIR [EPOCHS [STACKS [HOSTS [RANKS-OF-EACH]]]]
// By default 50 epochs of a minute, and 300 live stacks in each rank.
#include <sys/stat.h>

#include <iostream>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/collect/schedule.h"
#include "core/ledger/layout.h"
#include "core/recording/journal.h"

namespace memcreep {
namespace {

using journal::Reading;

int hosts = 64;
int ranks_per_host = 8;
constexpr int kWorkersPerRank = 2;
constexpr int kBusyStacks = 20;  // These change between any two readings.
constexpr int kLibraryFrames = 40;
constexpr uint64_t kSampleBytes = 512 << 10;
constexpr int64_t kEpochNs = 60 * std::nano::den;

// Stack n is line n of train.py, above a library's frames. Stack 1 leaks.
void DescribeStacks(int stacks, journal::Record& record) {
  const std::array kTexts = {"/job/train.py", "/env/site-packages/library.py", "step"};
  for (size_t i = 0; i < kTexts.size(); ++i) {
    journal::Text& text = *record.add_texts();
    text.set_id(i + 1);
    text.set_text(kTexts[i]);
  }
  for (int id = 1; id <= stacks + kLibraryFrames; ++id) {
    journal::Frame& frame = *record.add_frames();
    frame.set_id(id);
    frame.set_is_python(true);
    frame.set_place(id <= stacks ? 1 : 2);
    frame.set_name(3);
    frame.set_where(id);
    journal::Stack& stack = *record.add_stacks();
    stack.set_id(id);
    stack.set_frame(id);
    stack.set_parent(id <= stacks ? stacks + kLibraryFrames : id == stacks + 1 ? 0 : id - 1);
  }
}

class SyntheticHost {
 public:
  SyntheticHost(int index, int stacks)
      : index_(index), stacks_(stacks), origin_ns_(std::nano::den * 1000 * (index + 1)), random_(index) {}

  bool Write(const std::filesystem::path& directory, int epochs) {
    journal::Host host;
    host.set_name(absl::StrCat("node", index_));
    host.set_key(host.name() + "-1");
    host.set_monotonic_ns(origin_ns_);
    host.set_wall_ns(Nanoseconds(WallNow()) + 7 * std::nano::den * index_);
    JournalWriter writer(directory / (host.key() + ".journal"), host);
    DescribeStacks(stacks_, record_);
    const int64_t end = epochs * kEpochNs;
    DescribeProcesses(end);
    for (int64_t age = 0, next_detail = 0, epoch = 0; age < end;
         age += Schedule::KeptTickInterval(Duration(age)).count()) {
      if (age >= epoch * kEpochNs) {
        AddMark(++epoch, age);
        AddReading(Reading::BOUNDARY, age);
      } else if (age >= next_detail) {
        next_detail = age + Schedule::DetailInterval(Duration(age)).count();
        AddReading(Reading::PERIODIC, age);
      }
      AddReading(Reading::TICK, age + 1);
      if (!writer.Append(std::exchange(record_, {}))) return false;
    }
    journal::Limits& limits = *record_.add_limits();
    limits.set_memory_bytes(uint64_t{256} << 30);
    limits.set_source("cgroup");
    record_.set_finished_ns(origin_ns_ + end);
    return writer.Append(record_);
  }

 private:
  // Worker 0 is the rank itself.
  static uint64_t IdOf(int rank, int worker) { return 1000 + rank * 10 + worker; }
  int FirstRank() const { return index_ * ranks_per_host; }

  void DescribeProcesses(int64_t end) {
    for (int rank = FirstRank(); rank < FirstRank() + ranks_per_host; ++rank) {
      for (int worker = 0; worker <= kWorkersPerRank; ++worker) {
        journal::Process& process = *record_.add_processes();
        process.set_id(IdOf(rank, worker));
        process.set_pid(process.id());
        process.set_ledger(process.id());
        process.set_rank(rank);
        process.set_command("python train.py");
        process.set_period(kSampleBytes);
        process.set_started_ns(origin_ns_);
        process.set_ended_ns(origin_ns_ + end);
        process.set_status(0);
        if (worker > 0) process.set_parent(IdOf(rank, 0));
      }
    }
  }

  void AddMark(int64_t epoch, int64_t age) {
    journal::Mark& mark = *record_.add_marks();
    mark.set_kind(index_ == 0 ? journal::Mark::LOG : journal::Mark::RELAYED);
    mark.set_process(IdOf(0, 0));
    mark.set_number(epoch);
    mark.set_write(epoch);
    mark.set_time_ns(origin_ns_ + age);
  }

  void AddReading(Reading::Cause cause, int64_t age) {
    Reading& reading = *record_.add_readings();
    reading.set_cause(cause);
    reading.set_time_ns(origin_ns_ + age);
    for (int rank = FirstRank(); rank < FirstRank() + ranks_per_host; ++rank) {
      const uint64_t leaked = rank == (hosts - 1) * ranks_per_host + 2 ? 32 * age / kEpochNs : 0;
      for (int worker = 0; worker <= kWorkersPerRank; ++worker) {
        const int held = worker == 0 ? stacks_ : kBusyStacks;
        journal::ProcessReading& entry = *reading.add_processes();
        entry.set_process(IdOf(rank, worker));
        entry.set_threads(4);
        entry.set_anon_kib((2 * held + (worker == 0 ? leaked : 0) + random_() % 8) * kSampleBytes / 1024);
        if (cause == Reading::TICK) continue;
        for (int stack = 1; stack <= (age == 0 ? held : worker == 0 ? kBusyStacks : 2); ++stack) {
          const uint64_t samples = 1 + (stack == 1 && worker == 0 ? leaked : random_() % 2);
          journal::Holding& holding = *entry.mutable_detail()->add_holdings();
          holding.set_stack(stack);
          holding.set_bytes(samples * kSampleBytes);
          holding.set_blocks(samples * ledger::kOneBlock);
        }
      }
    }
  }

  int index_, stacks_;
  int64_t origin_ns_;
  std::minstd_rand random_;
  journal::Record record_;
};

}  // namespace
}  // namespace memcreep

int main(int argc, char** argv) {
  int epochs = 50;
  int stacks = 300;
  if (argc < 2 || (argc > 2 && !absl::SimpleAtoi(argv[2], &epochs)) ||
      (argc > 3 && !absl::SimpleAtoi(argv[3], &stacks)) || (argc > 4 && !absl::SimpleAtoi(argv[4], &memcreep::hosts)) ||
      (argc > 5 && !absl::SimpleAtoi(argv[5], &memcreep::ranks_per_host)) || mkdir(argv[1], 0700) != 0) {
    std::cerr << "Usage: many_ranks NEW-DIR [EPOCHS [STACKS [HOSTS [RANKS-OF-EACH]]]]\n";
    return 2;
  }
  for (int host = 0; host < memcreep::hosts; ++host) {
    if (!memcreep::SyntheticHost(host, stacks).Write(argv[1], epochs)) {
      std::cerr << "many_ranks: cannot write in " << argv[1] << "\n";
      return 1;
    }
  }
  return 0;
}
