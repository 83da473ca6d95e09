// The accounts of one process, kept up to date from its readings. docs/accounts.md explains the sums.
//
// A page walk measures everything. Between walks the total follows the kernel's cheap figures, the holdings follow
// the ledger where it was read, and whatever those two leave open is `unexplained`.
#pragma once

#include <span>

#include "absl/container/btree_map.h"
#include "core/analyze/report.h"
#include "core/recording/ledger_fold.h"

namespace memcreep {

class ProcessBooks {
 public:
  // `anon_at_fork` is set for a process that shares pages with its parent.
  explicit ProcessBooks(std::optional<int64_t> anon_at_fork) : anon_at_fork_(anon_at_fork) {}

  void Apply(const journal::ProcessReading& reading);

  // Call after a walk, for a root and its forked workers. Pss divides a shared page and a ledger does not, so the
  // root is charged for all its pages, and the workers for what the family holds beyond them.
  static void SettleFamily(ProcessBooks& root, std::span<ProcessBooks* const> workers);

  Accounts accounts() const;
  int64_t rss() const { return rss_; }
  int64_t pss() const;  // At the last walk.
  int threads() const { return threads_; }

  // Calls `take(key, account, resident bytes, blocks)` for each holding.
  void ForEachHolding(const std::function<void(const HoldingKey&, Account, int64_t, double)>& take) const;

 private:
  struct Entry {
    int64_t bytes = 0;
    double blocks = 0;
    int64_t walked_bytes = 0, walked_resident = 0;
    bool is_filling = false;  // The last walk found more of it resident than the one before.

    int64_t Known() const;                               // Resident, going by the last walk.
    int64_t Guessed(journal::Holding::Kind kind) const;  // Allocated since, and perhaps resident.
    int64_t Unfilled() const;                            // Untouched at the last walk, which caught it being filled.
  };

  void ApplyHoldings(const journal::Detail& detail);
  void Sum();
  int64_t Charged() const;
  int64_t MadeByWorker() const;
  double GuessedShare() const;

  std::optional<int64_t> anon_at_fork_;
  int64_t anon_ = 0, shmem_ = 0, file_ = 0, page_tables_ = 0, rss_ = 0;
  int threads_ = 0;
  absl::btree_map<HoldingKey, Entry> holdings_;  // Ordered, so that one recording always gives one report.
  Accounts known_, guessed_, unfilled_;          // Sums over the holdings.
  double filled_share_ = 0;                      // Of `unfilled_`, as of the last reading of the ledger.

  // As of the last walk.
  std::optional<journal::Walk> walk_;
  int64_t walked_anon_ = 0, walked_shmem_ = 0, walked_file_ = 0;
  int64_t charged_ = 0, copied_ = 0;
  bool is_worker_ = false;
  int64_t worker_slack_ = 0;
};

}  // namespace memcreep
