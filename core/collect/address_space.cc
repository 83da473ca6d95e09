#include "core/collect/address_space.h"

#include <algorithm>
#include <cerrno>

namespace memcreep {

AddressSpace::AddressSpace(int process_directory) : pages_(process_directory) {
  std::optional<std::string> text = ReadFileAt(process_directory, "smaps");
  refused_ = !text && (errno == EACCES || errno == EPERM);
  if (text) smaps_ = std::move(*text);
  areas_ = proc::ParseSmaps(smaps_);
}

uint64_t AddressSpace::Resident(Span range) const {
  uint64_t total = 0;
  for (auto area = std::ranges::upper_bound(areas_, range.begin, {}, &proc::Area::end);
       area != areas_.end() && area->begin < range.end; ++area) {
    const uint64_t begin = std::max(range.begin, area->begin);
    const uint64_t end = std::min(range.end, area->end);
    const uint64_t resident = area->shared ? 0 : area->anon_resident();
    const uint64_t absent = area->size() - std::min(resident, area->size());
    const uint64_t at_most = std::min(resident, end - begin);
    const uint64_t at_least = end - begin - std::min(absent, end - begin);
    // A block that glibc mapped singly leaves only its header's share of doubt.
    if (at_most - at_least <= std::min<uint64_t>(8192, (end - begin) / 16)) {
      total += at_most;
    } else if (const auto counted = pages_.Count(begin, end)) {
      // pagemap also counts the shared zero page as present.
      total += std::clamp(counted->resident, at_least, at_most);
    } else {
      total += static_cast<uint64_t>(static_cast<__uint128_t>(resident) * (end - begin) / area->size());
    }
  }
  return total;
}

std::vector<Span> AddressSpace::GlibcPools() const {
  // An arena's heap is an aligned reservation of this size, made with MAP_NORESERVE and opened up from its start.
  constexpr uint64_t kHeapBytes = 64 << 20;
  const auto is_plain = [](const proc::Area& area) {
    return area.inode == 0 && !area.shared && (area.name.empty() || area.name.starts_with("[anon: glibc"));
  };
  std::vector<Span> pools;
  for (size_t i = 0; i < areas_.size(); ++i) {
    const proc::Area& first = areas_[i];
    if (first.name == "[heap]") pools.push_back({first.begin, first.end});
    if (!is_plain(first) || !first.writable || first.begin % kHeapBytes != 0) continue;
    size_t last = i;
    while (areas_[last].end % kHeapBytes != 0 && !areas_[last].inaccessible && last + 1 < areas_.size() &&
           areas_[last + 1].begin == areas_[last].end && is_plain(areas_[last + 1])) {
      ++last;
    }
    const uint64_t end = areas_[last].end / kHeapBytes * kHeapBytes;
    if (end > first.begin && (areas_[last].inaccessible || (first.no_reserve && end == areas_[last].end))) {
      pools.push_back({first.begin, end});
      i = last;
    }
  }
  return pools;
}

}  // namespace memcreep
