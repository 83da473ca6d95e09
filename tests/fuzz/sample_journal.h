// The fuzzer's first journal. It has every kind of record in a tenth of a real one's bytes, so inputs are cheap.
#pragma once

#include <csignal>

#include "core/model/accounts.h"
#include "core/recording/journal.h"

namespace memcreep::fuzz {
namespace internal {

inline constexpr int64_t kSecond = std::nano::den;
inline constexpr uint64_t kMain = 1, kWorker = 2;

inline journal::Record SampleStart() {
  journal::Record record;
  record.mutable_host()->set_key("a");
  for (const uint64_t id : {kMain, kWorker}) {
    journal::Process& process = *record.add_processes();
    process.set_id(id);
    process.set_parent(id - 1);
    process.set_pid(id);
    process.set_ledger(id);
    process.set_forked(id == kWorker);
    process.set_started_ns(kSecond);
    process.set_ended_ns(10 * kSecond);
  }
  journal::Limits& limits = *record.add_limits();
  limits.set_time_ns(kSecond);
  limits.set_memory_bytes(256 * kMiB);
  limits.set_source("cgroup");
  limits.set_cpus(1);
  return record;
}

// Each of these has the id 1.
inline journal::Record SampleSite() {
  journal::Record record;
  record.add_texts()->set_id(1);
  record.mutable_texts(0)->set_text("train.py");
  journal::Frame& frame = *record.add_frames();
  frame.set_id(1);
  frame.set_is_python(true);
  frame.set_place(1);
  frame.set_where(7);
  record.add_stacks()->set_id(1);
  record.mutable_stacks(0)->set_frame(1);
  record.add_symbols()->set_frame(1);
  record.mutable_symbols(0)->add_locations()->add_source("keep()");
  return record;
}

// The site keeps 16 MiB in each epoch. The worker is seen in the last two.
inline journal::Record SampleEpoch(int64_t number, bool has_worker) {
  const int64_t held = number * 16 * kMiB;
  journal::Record record;
  journal::Mark& mark = *record.add_marks();
  mark.set_process(kMain);
  mark.set_number(number);
  mark.set_time_ns((number + 1) * kSecond);
  journal::Reading& reading = *record.add_readings();
  reading.set_cause(journal::Reading::BOUNDARY);
  reading.set_time_ns(mark.time_ns());
  for (uint64_t id = kMain; id <= (has_worker ? kWorker : kMain); ++id) {
    journal::ProcessReading& process = *reading.add_processes();
    process.set_process(id);
    process.set_anon_kib(held / kKiB);
    journal::Holding& holding = *process.mutable_detail()->add_holdings();
    holding.set_kind(id == kMain ? journal::Holding::HEAP : journal::Holding::COPIED);
    holding.set_stack(1);
    holding.set_bytes(id == kMain ? held : kMiB);
    if (!has_worker) continue;
    holding.set_untouched(0);
    journal::Walk& walk = *process.mutable_detail()->mutable_walk();
    walk.set_anon(held);
    walk.set_anon_share(held / 2 + kMiB);
    journal::ThreadActivity& activity = *process.mutable_detail()->add_activity();
    activity.set_threads(8);
    activity.set_busy(8);
    activity.set_waiting_ns(4 * kSecond);
    activity.set_interval_ns(kSecond);
  }
  return record;
}

inline journal::Record SampleEnd() {
  journal::Record record;
  record.add_churn()->set_bytes(kMiB);
  record.add_gaps()->set_end_ns(kSecond);
  record.mutable_launch()->set_pid(kMain);
  record.mutable_launch()->set_signal(SIGKILL);
  record.mutable_launch()->set_ended_ns(10 * kSecond);
  record.set_finished_ns(10 * kSecond);
  return record;
}

}  // namespace internal

inline std::string SampleJournal() {
  std::string bytes(kJournalMagic);
  bytes += EncodeRecord(internal::SampleStart()) + EncodeRecord(internal::SampleSite());
  for (int number = 1; number <= 8; ++number) bytes += EncodeRecord(internal::SampleEpoch(number, number >= 7));
  return bytes + EncodeRecord(internal::SampleEnd());
}

}  // namespace memcreep::fuzz
