#include "core/views/lots.h"

#include <algorithm>

namespace memcreep {

absl::flat_hash_map<Lot, int64_t> LotsOf(const Report& report, const Balance* balance) {
  absl::flat_hash_map<Lot, int64_t> lots;
  if (balance == nullptr) return lots;
  const std::vector<Share> shares = balance->shares.List();
  lots.reserve(shares.size());
  // The main process starts with everything. Workers take their part from it, and stacks take theirs from their role.
  const auto move = [&](const Lot& from, const Lot& to, int64_t bytes) {
    lots[from] -= bytes;
    lots[to] += bytes;
  };
  for (const AccountFacts& facts : kAccounts) {
    const Account account = facts.id;
    lots[{account}] = balance->accounts[account];
    for (const GroupBalance& group : balance->groups)
      move({account}, {account, report.groups[group.group].role}, group.accounts[account]);
  }
  for (const Share& share : shares) {
    const Role role = report.groups[share.group].role;
    move({share.account, role}, {share.account, role, share.stack, share.path}, share.bytes);
  }
  absl::erase_if(lots, [](const auto& lot) { return lot.second == 0 || !IsInTotal(lot.first.account); });
  return lots;
}

std::vector<LotChange> CompareLots(const Report& report, const Balance* from, const Balance* to) {
  absl::flat_hash_map<Lot, int64_t> before = LotsOf(report, from);
  std::vector<LotChange> changes;
  for (const auto& [lot, bytes] : LotsOf(report, to))
    changes.push_back({lot, bytes, bytes - std::exchange(before[lot], 0)});
  for (const auto& [lot, bytes] : before) {
    if (bytes != 0) changes.push_back({lot, 0, -bytes});
  }
  std::ranges::sort(changes, {}, &LotChange::lot);
  return changes;
}

}  // namespace memcreep
