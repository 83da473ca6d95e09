#include "core/books/merge.h"

#include "absl/container/flat_hash_set.h"

namespace memcreep {

void AddBalance(Balance& sum, const Balance& more) {
  sum.is_measured = sum.is_measured && more.is_measured;
  sum.has_blind_spot = sum.has_blind_spot || more.has_blind_spot;
  sum.accounts += more.accounts;
  sum.groups.insert(sum.groups.end(), more.groups.begin(), more.groups.end());
  sum.shares.insert(sum.shares.end(), more.shares.begin(), more.shares.end());
}

void SplitLivesAtRestarts(Story& story, const Report& report) {
  std::vector<double> changes;
  absl::flat_hash_map<int, const Process*> latest;
  for (const uint64_t main : story.roles.mains) {
    const Process& process = report.processes[story.roles.index.at(main)];
    const std::optional<int> rank = report.groups[process.group].rank;
    const Process* before = rank ? std::exchange(latest[*rank], &process) : nullptr;
    if (before == nullptr || !before->end_seconds || *before->end_seconds > process.begin_seconds) continue;
    // The floors between these two lack the rank.
    changes.insert(changes.end(), {*before->end_seconds, process.begin_seconds});
  }
  std::ranges::sort(changes);
  for (Epoch& epoch : story.epochs) {
    const double seconds = epoch.floor ? epoch.floor->seconds : epoch.end_seconds;
    epoch.life += static_cast<int>(std::ranges::lower_bound(changes, seconds) - changes.begin());
  }
}

void PoolShares(Story& story, const Report& report) {
  absl::flat_hash_map<std::tuple<Role, bool, StackIndex, uint32_t, Account>, size_t> places;
  const auto pool = [&](Balance& balance) {
    places.erase(places.begin(), places.end());  // Unlike clear, this keeps the table.
    std::vector<Share> pooled;
    for (const Share& share : balance.shares) {
      const Group& group = report.groups[share.group];
      const auto [place, is_new] = places.try_emplace(
          {group.role, group.is_helper, share.stack, share.path, Account{share.account}}, pooled.size());
      if (is_new) {
        pooled.push_back(share);
      } else {
        pooled[place->second].bytes += share.bytes;
        pooled[place->second].blocks += share.blocks;
      }
    }
    pooled.shrink_to_fit();
    balance.shares = std::move(pooled);
  };
  for (Epoch& epoch : story.epochs) {
    pool(epoch.peak);
    if (epoch.floor) pool(*epoch.floor);
  }
}

std::vector<Epoch> MergeEpochs(const std::vector<const Story*>& stories) {
  std::vector<Epoch> epochs = stories[0]->epochs;
  for (Epoch& epoch : epochs) {
    for (const Story* story : std::span(stories).subspan(1)) {
      const auto same = std::ranges::lower_bound(story->epochs, epoch.number, {}, &Epoch::number);
      const bool has_it = same != story->epochs.end() && same->number == epoch.number;
      if (has_it) {
        AddBalance(epoch.peak, same->peak);
        epoch.life += same->life;
      }
      if (epoch.floor && has_it && same->floor) {
        AddBalance(*epoch.floor, *same->floor);
      } else {
        epoch.floor.reset();
      }
    }
  }
  return epochs;
}

void CompareRanks(Report& report) {
  if (report.ranks.empty()) return;
  std::ranges::stable_sort(report.ranks, {}, &Rank::rank);
  const auto rate_of = [](const Rank& rank) {
    return rank.diagnosis.verdict == Verdict::kGrowing
               ? std::max(rank.diagnosis.findings[0].growth.bytes_per_second.value_or(0),
                          rank.diagnosis.growth.bytes_per_second.value_or(0))
               : 0;
  };
  std::vector<double> rates;
  std::ranges::transform(report.ranks, std::back_inserter(rates), rate_of);
  std::ranges::sort(rates);
  const double usual = rates[(rates.size() - 1) / 2];

  std::vector<Finding>& findings = report.diagnosis.findings;
  for (Rank& rank : report.ranks) {
    rank.stands_out = report.ranks.size() > 1 && rate_of(rank) > 3 * usual;
    for (const Finding& own : rank.diagnosis.findings) {
      auto same = std::ranges::find_if(findings, [&](const Finding& f) {
        return f.cause == own.cause && f.site == own.site && f.role == own.role && f.is_growing == own.is_growing;
      });
      // One rank's growth can drown in the noise of the whole job.
      if (same == findings.end() && own.is_growing && findings.size() < 100) {
        same = findings.insert(std::ranges::find(findings, false, &Finding::is_growing), own);
        report.diagnosis.verdict = Verdict::kGrowing;
      }
      if (same != findings.end() && (same->ranks.empty() || same->ranks.back() != rank.rank)) {
        same->ranks.push_back(rank.rank);
      }
    }
  }
  // A rank that was restarted on another host is listed twice.
  absl::flat_hash_set<int> distinct;
  for (const Rank& rank : report.ranks) distinct.insert(rank.rank);
  for (Finding& finding : findings) {
    if (finding.ranks.size() == distinct.size()) finding.ranks.clear();
  }
}

}  // namespace memcreep
