#include "core/views/largest_sites.h"

#include <algorithm>
#include <map>

namespace memcreep {

std::vector<SiteAmount> LargestSites(const Report& report, const Balance& balance, size_t most) {
  std::map<std::tuple<FrameIndex, Role, Account>, int64_t> sums;
  for (const Share& share : balance.shares.List()) {
    const std::optional<FrameIndex> site = report.stacks[share.stack].site;
    if (site && IsInTotal(share.account)) sums[{*site, report.groups[share.group].role, share.account}] += share.bytes;
  }
  std::vector<SiteAmount> amounts;
  amounts.reserve(sums.size());
  for (const auto& [key, bytes] : sums)
    amounts.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), bytes});
  std::ranges::stable_sort(amounts, std::greater(), &SiteAmount::bytes);
  amounts.resize(std::min(amounts.size(), most));
  return amounts;
}

}  // namespace memcreep
