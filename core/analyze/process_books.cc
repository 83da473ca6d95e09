#include "core/analyze/process_books.h"

namespace memcreep {
namespace {

using journal::Holding;
using enum Account;

constexpr std::array kLedgerAccounts = {kHeap, kPythonObjects, kMappings, kThreadStacks};

// No machine has more, and sums of such amounts cannot overflow, whatever a damaged recording says.
int64_t Amount(uint64_t value, uint64_t unit = 1) {
  return static_cast<int64_t>(std::min(value, (uint64_t{1} << 44) / unit) * unit);
}

Account AccountOf(Holding::Kind kind) {
  constexpr std::array kAccounts = {kHeap,       kPythonObjects, kMappings,     kThreadStacks,
                                    kStaticData, kFileCache,     kSharedMemory, kCopied};
  return kAccounts[kind];
}

int64_t Portion(int64_t bytes, double part, double whole) {
  return whole > 0 ? static_cast<int64_t>(static_cast<double>(bytes) * std::clamp(part / whole, 0.0, 1.0)) : 0;
}
int64_t Portion(int64_t bytes, int64_t part, int64_t whole) {
  return Portion(bytes, static_cast<double>(part), static_cast<double>(whole));
}

int64_t LedgerSum(const Accounts& accounts) {
  int64_t sum = 0;
  for (const Account account : kLedgerAccounts) sum += accounts[account];
  return sum;
}

}  // namespace

int64_t ProcessBooks::Entry::Known() const {
  return bytes >= walked_bytes ? walked_resident : Portion(walked_resident, bytes, walked_bytes);
}

int64_t ProcessBooks::Entry::Guessed(Holding::Kind kind) const {
  const int64_t fresh = std::max<int64_t>(bytes - walked_bytes, 0);
  // Blocks are nearly always filled. Stacks and mappings are often mere reservations.
  if (kind == Holding::HEAP || kind == Holding::PYTHON || (kind == Holding::MAPPING && walked_bytes == 0)) return fresh;
  return Portion(fresh, walked_resident, walked_bytes);
}

int64_t ProcessBooks::Entry::Unfilled() const { return is_filling ? std::min(bytes, walked_bytes) - Known() : 0; }

void ProcessBooks::Apply(const journal::ProcessReading& reading) {
  anon_ = Amount(reading.anon_kib(), 1024) + Amount(reading.swap_kib(), 1024);
  shmem_ = Amount(reading.shmem_kib(), 1024);
  file_ = Amount(reading.file_kib(), 1024);
  page_tables_ = Amount(reading.page_tables_kib(), 1024);
  rss_ = Amount(reading.anon_kib(), 1024) + shmem_ + file_;
  threads_ = static_cast<int>(std::min(reading.threads(), 1U << 20));
  if (!reading.has_detail()) return;
  ApplyHoldings(reading.detail());
  if (reading.detail().has_walk()) {
    walk_ = reading.detail().walk();
    walked_anon_ = anon_;
    walked_shmem_ = shmem_;
    walked_file_ = file_;
  }
  // What the kernel's total has gained beyond the new blocks has gone into those that were being filled.
  const auto gained = static_cast<double>(anon_ - walked_anon_ - LedgerSum(guessed_));
  filled_share_ = std::clamp(gained / std::max(static_cast<double>(LedgerSum(unfilled_)), 1.0), 0.0, 1.0);
}

void ProcessBooks::ApplyHoldings(const journal::Detail& detail) {
  if (detail.replaces()) {
    for (auto& [key, entry] : holdings_) {
      if (!IsSeenOnlyByWalks(key.kind) && key != HoldingKey{Holding::THREAD}) entry.bytes = 0;
    }
  }
  if (detail.has_walk()) {
    unfilled_ = {};
    for (auto& [key, entry] : holdings_) entry.is_filling = false;
  }
  for (const Holding& holding : detail.holdings()) {
    if (!Holding::Kind_IsValid(holding.kind())) continue;
    Entry& entry = holdings_[{holding.kind(), holding.stack(), holding.path()}];
    entry.bytes = Amount(holding.bytes());
    entry.blocks = static_cast<double>(Amount(holding.blocks())) / ledger::kOneBlock;
    if (holding.has_untouched()) {
      const int64_t resident = entry.bytes - std::min(entry.bytes, Amount(holding.untouched()));
      entry.is_filling =
          resident > entry.walked_resident && (holding.kind() == Holding::HEAP || holding.kind() == Holding::MAPPING);
      entry.walked_bytes = entry.bytes;
      entry.walked_resident = resident;
    }
  }
  if (detail.replaces() || !detail.holdings().empty()) Sum();
}

void ProcessBooks::Sum() {
  absl::erase_if(holdings_, [](const auto& holding) { return holding.second.bytes == 0; });
  known_ = guessed_ = unfilled_ = {};
  for (const auto& [key, entry] : holdings_) {
    const Account account = AccountOf(key.kind);
    known_[account] = Amount(known_[account] + entry.Known());
    guessed_[account] = Amount(guessed_[account] + entry.Guessed(key.kind));
    unfilled_[account] = Amount(unfilled_[account] + entry.Unfilled());
  }
}

// Copying a page does not change a process's RSS, so whatever its RSS gained since the fork, it made itself.
int64_t ProcessBooks::MadeByWorker() const {
  return std::max(LedgerSum(known_) + Amount(walk_->shim()), anon_ - anon_at_fork_.value_or(anon_));
}

void ProcessBooks::SettleFamily(ProcessBooks& root, std::span<ProcessBooks* const> workers) {
  int64_t beyond_root = Amount(root.walk_->anon_share()) - Amount(root.walk_->anon());
  int64_t made = 0;
  int64_t weights = 0;
  const auto weight = [](const ProcessBooks& worker) {
    return std::max<int64_t>(Amount(worker.walk_->anon_private()) - worker.MadeByWorker(), kMiB);
  };
  for (const ProcessBooks* worker : workers) {
    beyond_root += Amount(worker->walk_->anon_share());
    made += worker->MadeByWorker();
    weights += weight(*worker);
  }
  int64_t left = beyond_root;
  for (ProcessBooks* worker : workers) {
    const int64_t own = Portion(worker->MadeByWorker(), beyond_root, made);
    worker->is_worker_ = true;
    worker->copied_ = Portion(std::max<int64_t>(beyond_root - made, 0), weight(*worker), weights);
    worker->worker_slack_ = std::max<int64_t>(own - LedgerSum(worker->known_) - Amount(worker->walk_->shim()), 0);
    worker->charged_ = own + worker->copied_;
    left -= worker->charged_;
  }
  root.is_worker_ = false;
  root.copied_ = 0;
  root.charged_ = Amount(root.walk_->anon()) + left;
}

int64_t ProcessBooks::Charged() const {
  return std::max<int64_t>(walk_ ? charged_ + anon_ - walked_anon_ : anon_ - anon_at_fork_.value_or(0), 0);
}

// What was allocated since the last walk counts as resident, as far as the kernel's total has room for it.
double ProcessBooks::GuessedShare() const {
  const auto guessed = static_cast<double>(LedgerSum(guessed_));
  const auto room = static_cast<double>(std::max<int64_t>(Charged() - LedgerSum(known_) - known_[kStaticData], 0));
  const double sampling_noise = 8 * kMiB + 0.1 * room;
  // A process that died unseen has no total, and then its ledger is all there is.
  return guessed <= room + sampling_noise || anon_ == 0 ? 1 : room / guessed;
}

Accounts ProcessBooks::accounts() const {
  Accounts accounts = known_;
  const double share = GuessedShare();
  for (const Account account : kLedgerAccounts) {
    accounts[account] += Portion(guessed_[account], share, 1.0) + Portion(unfilled_[account], filled_share_, 1.0);
  }
  const int64_t charged = anon_ == 0 ? LedgerSum(accounts) : Charged();
  accounts[kCopied] = copied_;
  if (walk_) {
    accounts[kMemcreep] = Amount(walk_->shim());
    accounts[kFileCache] += Amount(walk_->module_cache());
    accounts[kAllocatorSlack] = worker_slack_;
  }
  if (walk_ && !is_worker_) {
    // A pool cannot hold less than nothing. Where the samples say so, it is their error, and it is taken off them.
    const int64_t heap_slack = Amount(walk_->heap_pool()) - Amount(walk_->heap_in_pool());
    const int64_t python_slack = Amount(walk_->python_pool()) - Amount(walk_->python_in_pool());
    accounts[kHeap] = std::max<int64_t>(accounts[kHeap] + std::min<int64_t>(heap_slack, 0), 0);
    accounts[kPythonObjects] = std::max<int64_t>(accounts[kPythonObjects] + std::min<int64_t>(python_slack, 0), 0);
    accounts[kAllocatorSlack] = std::max<int64_t>(heap_slack, 0) + std::max<int64_t>(python_slack, 0);
  }
  accounts[kUnexplained] = charged - (accounts.total() - accounts[kSharedMemory]);
  accounts[kPageTables] = page_tables_;
  // A worker maps what its parent has been charged for, or is about to be.
  if (!anon_at_fork_) {
    accounts[kSharedMemory] = std::max<int64_t>(accounts[kSharedMemory] + shmem_ - walked_shmem_, 0);
    accounts[kFileCache] = std::max<int64_t>(accounts[kFileCache] + file_ - walked_file_, 0);
  }
  return accounts;
}

int64_t ProcessBooks::pss() const {
  return walk_
             ? Amount(walk_->anon_share()) + Amount(walk_->module_cache()) + known_[kFileCache] + known_[kSharedMemory]
             : 0;
}

void ProcessBooks::ForEachHolding(const std::function<void(const HoldingKey&, Account, int64_t, double)>& take) const {
  const double share = GuessedShare();
  for (const auto& [key, entry] : holdings_) {
    int64_t resident =
        entry.Known() + Portion(entry.Guessed(key.kind), share, 1.0) + Portion(entry.Unfilled(), filled_share_, 1.0);
    // The samples only share out the blame for what was copied.
    if (key.kind == Holding::COPIED) resident = Portion(resident, copied_, known_[kCopied]);
    if (resident != 0) take(key, AccountOf(key.kind), resident, entry.blocks);
  }
}

}  // namespace memcreep
