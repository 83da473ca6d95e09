#include "core/views/top_sites.h"

#include <algorithm>
#include <map>

namespace memcreep {

TopSites RankSites(const Report& report, const Period& period, size_t most) {
  const auto measure = [&](const auto& entry) { return period.is_range ? entry.change : entry.bytes; };
  std::vector<LotChange> lots = CompareLots(report, period.from.balance, period.to.balance);
  std::ranges::stable_sort(lots, std::greater(), measure);

  std::map<std::tuple<std::optional<FrameIndex>, Account, Role, uint32_t>, size_t> known;
  TopSites top;
  for (const auto& [lot, bytes, change] : lots) {
    const std::optional<FrameIndex> site = report.stacks[lot.stack].site;
    const auto [entry, is_new] =
        known.try_emplace({site, lot.account, lot.role, site ? 0 : lot.path}, top.sites.size());
    if (is_new) top.sites.push_back({lot});
    top.sites[entry->second].bytes += bytes;
    top.sites[entry->second].change += change;
  }
  std::ranges::stable_sort(top.sites, std::greater(), measure);
  while (top.sites.size() > most || (!top.sites.empty() && measure(top.sites.back()) <= 0)) {
    top.others.bytes += top.sites.back().bytes;
    top.others.change += top.sites.back().change;
    top.sites.pop_back();
  }
  return top;
}

}  // namespace memcreep
