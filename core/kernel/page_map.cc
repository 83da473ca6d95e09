#include "core/kernel/page_map.h"

#include <algorithm>
#include <array>

namespace memcreep {
namespace {

constexpr uint64_t kWindow = 512 << 10;
constexpr uint64_t kWindows = 512;

// From the kernel's pagemap.rst.
constexpr uint64_t kPresent = uint64_t{1} << 63;
constexpr uint64_t kSwapped = uint64_t{1} << 62;
constexpr uint64_t kFileOrShared = uint64_t{1} << 61;
constexpr uint64_t kExclusive = uint64_t{1} << 56;

}  // namespace

std::optional<PageMap::Bytes> PageMap::Count(uint64_t begin, uint64_t end) const {
  Bytes bytes;
  if (end - begin <= kWindows * kWindow) return CountExactly(begin, end, bytes) ? std::optional(bytes) : std::nullopt;
  const uint64_t stride = (end - begin) / kWindows;
  for (uint64_t i = 0; i < kWindows; ++i) {
    if (!CountExactly(begin + i * stride, begin + i * stride + kWindow, bytes)) return std::nullopt;
  }
  return Bytes{bytes.resident / 1024 * stride / (kWindow / 1024), bytes.exclusive / 1024 * stride / (kWindow / 1024)};
}

bool PageMap::CountExactly(uint64_t begin, uint64_t end, Bytes& bytes) const {
  const uint64_t page_bytes = PageBytes();
  std::array<uint64_t, 4096> entries;
  for (uint64_t page = begin / page_bytes; page * page_bytes < end;) {
    const size_t wanted = std::min<uint64_t>(entries.size(), (end + page_bytes - 1) / page_bytes - page);
    const ssize_t got =
        pread(fd_.get(), entries.data(), wanted * sizeof(uint64_t), static_cast<off_t>(page * sizeof(uint64_t)));
    if (got < static_cast<ssize_t>(sizeof(uint64_t))) return false;
    for (size_t i = 0; i < got / sizeof(uint64_t); ++i, ++page) {
      if ((entries[i] & (kPresent | kSwapped)) == 0 || (entries[i] & kFileOrShared) != 0) continue;
      const uint64_t overlap = std::min(end, (page + 1) * page_bytes) - std::max(begin, page * page_bytes);
      bytes.resident += overlap;
      if ((entries[i] & kExclusive) != 0) bytes.exclusive += overlap;
    }
  }
  return true;
}

}  // namespace memcreep
