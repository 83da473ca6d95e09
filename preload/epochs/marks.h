// Epoch boundaries, phases and peaks: the moments at which a process asks the collector for a reading, and waits a
// little for it. When the collector does not come, the process stores its own totals instead.
//
// Everything here runs on a side stack, under one bounded lock.
#pragma once

#include "preload/epochs/log_scanner.h"
#include "preload/os/bounded_lock.h"
#include "preload/tables/ledger_file.h"

namespace memcreep::shim {

class Marks {
 public:
  Marks(LedgerFile& file, const char* ledgers_directory);

  void MarkEpoch(int64_t number);
  void MarkPhase(ledger::StringId name);

  // `serial` is the same for all the pieces of one write.
  uint64_t NextWriteSerial() { return writes_.fetch_add(1, std::memory_order_relaxed) + 1; }
  void ScanLog(int fd, std::string_view bytes, std::string_view word, uint64_t serial);

  // A peak is always just before a free, so that is when it is worth a reading.
  bool IsPeak(uint64_t live_bytes) const { return live_bytes >= peak_trigger_.load(std::memory_order_relaxed); }
  void MarkPeak();

  // A forked worker has copied the most pages just before it exits, and no RSS shows that.
  void MarkWorkerExit();

 private:
  struct Sequence {
    uint64_t key;
    int64_t number;
  };

  bool IsNew(const EpochLine& line);
  void StartEpoch(int64_t number);
  ledger::Mark* Open(ledger::MarkKind kind);
  void Publish(ledger::Mark& mark, bool wait);
  void AwaitCollector(ledger::Mark& mark, uint64_t patience_ns);
  void StoreOwnTotals(ledger::Mark& mark);

  LedgerFile& file_;
  const char* ledgers_directory_;
  BoundedLock lock_;
  std::atomic<uint64_t> writes_ = 0;
  std::atomic<uint64_t> peak_trigger_;
  std::array<LogScanner, 2> scanners_;
  std::array<Sequence, 64> sequences_{};
  size_t sequences_added_ = 0;
  bool explicit_marks_ = false;
  int64_t last_epoch_ = -1;
  uint64_t last_waiting_write_ = 0;
  uint64_t waited_ns_ = 0;
  int missed_in_a_row_ = 0;
  bool was_served_ = false, collector_gone_ = false;
  std::array<uint64_t, 5> opened_{};  // By MarkKind.
};

}  // namespace memcreep::shim
