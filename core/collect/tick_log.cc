#include "core/collect/tick_log.h"

#include "core/collect/schedule.h"

namespace memcreep {

std::filesystem::path TickLog::PathOf(int turn) const {
  return stem_.string() + std::to_string(turn % 2) + std::string(kRecentSuffix);
}

void TickLog::Add(const journal::Reading& tick, uint64_t gauge, Duration age, journal::Record& journal) {
  if (turn_ == 0 || age - turn_started_ >= 1min) {
    turn_started_ = age;
    unlink(PathOf(++turn_).c_str());
    recent_.emplace(PathOf(turn_), host_);
  }
  journal::Record record;
  *record.add_readings() = tick;
  recent_->Append(record);

  if (!highest_ || gauge >= highest_gauge_) {
    highest_ = tick;
    highest_gauge_ = gauge;
  }
  if (age - interval_started_ >= Schedule::KeptTickInterval(age)) {
    interval_started_ = age;
    Flush(journal);
  }
}

void TickLog::Flush(journal::Record& journal) {
  if (highest_) *journal.add_readings() = std::move(*highest_);
  highest_.reset();
}

void TickLog::KeepLastMinute(journal::Record& journal, Duration age) {
  // A job that kills a worker every second must not undo the thinning.
  if (minutes_kept_ >= 10 + age / 1h) return;
  ++minutes_kept_;
  for (const int turn : {turn_ + 1, turn_}) {
    ReadJournal(ReadFile(PathOf(turn)).value_or(""), [&](journal::Record& record) {
      for (journal::Reading& tick : *record.mutable_readings()) {
        if (tick.time_ns() <= kept_until_ns_) continue;
        kept_until_ns_ = tick.time_ns();
        *journal.add_readings() = std::move(tick);
      }
    });
  }
}

}  // namespace memcreep
