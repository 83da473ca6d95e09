#include "core/views/holders.h"

#include <algorithm>
#include <map>

namespace memcreep {

std::vector<Holder> LargestHolders(const Report& report, const Balance& balance, size_t most) {
  std::map<std::tuple<FrameIndex, Role, Account>, int64_t> sums;
  for (const Share& share : balance.shares) {
    const std::optional<FrameIndex> site = report.stacks[share.stack].site;
    if (site && share.account != Account::kFileCache)
      sums[{*site, report.groups[share.group].role, share.account}] += share.bytes;
  }
  std::vector<Holder> holders;
  holders.reserve(sums.size());
  for (const auto& [key, bytes] : sums)
    holders.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), bytes});
  std::ranges::stable_sort(holders, std::greater(), &Holder::bytes);
  holders.resize(std::min(holders.size(), most));
  return holders;
}

}  // namespace memcreep
