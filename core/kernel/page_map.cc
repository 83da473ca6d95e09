#include "core/kernel/page_map.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "core/ledger/text.h"

namespace memcreep {
namespace {

constexpr uint64_t kLargestExact = 256 << 20, kWideWindow = 512 << 10;
constexpr uint64_t kLargestExactArea = 1 << 20, kWindowPages = 8, kLeastWindowsOfArea = 16, kMostWindows = 2048;

// From the kernel's pagemap.rst.
constexpr uint64_t kPresent = uint64_t{1} << 63;
constexpr uint64_t kSwapped = uint64_t{1} << 62;
constexpr uint64_t kFileOrShared = uint64_t{1} << 61;
constexpr uint64_t kExclusive = uint64_t{1} << 56;

bool IsShared(uint64_t entry) { return (entry & (kPresent | kSwapped)) != 0 && (entry & kExclusive) == 0; }

std::optional<PageMap::Bytes> AnonOf(const std::optional<PageMap::Pages>& pages) {
  return pages ? std::optional(pages->anon) : std::nullopt;
}

}  // namespace

std::optional<PageMap::Bytes> PageMap::Count(uint64_t begin, uint64_t end) const {
  if (stride_ != 0) return AnonOf(Estimate(begin, end, stride_, kWindowPages * PageBytes(), nullptr));
  if (end - begin <= kLargestExact) return AnonOf(CountExactly(begin, end, nullptr));
  return AnonOf(Estimate(begin, end, std::bit_ceil((end - begin) / kLargestExact) * kWideWindow, kWideWindow, nullptr));
}

std::optional<PageMap::Pages> PageMap::Survey(uint64_t begin, uint64_t end, const PageMap* parent) const {
  if (end - begin <= kLargestExactArea) return CountExactly(begin, end, parent);
  const uint64_t stride = std::min(stride_, std::bit_floor((end - begin) / kLeastWindowsOfArea));
  return Estimate(begin, end, stride, kWindowPages * PageBytes(), parent);
}

std::optional<PageMap::Pages> PageMap::Estimate(uint64_t begin, uint64_t end, uint64_t stride, uint64_t window,
                                                const PageMap* parent) const {
  stride = std::max(stride, std::bit_ceil((end - begin) / kMostWindows));
  Pages sum;
  for (uint64_t cell = begin / stride; cell * stride < end; ++cell) {
    const uint64_t from = std::max(begin, cell * stride);
    const uint64_t length = std::min(end, (cell + 1) * stride) - from;
    const uint64_t seen = std::min(window, length);
    const uint64_t at = from + ledger::Mix(0, cell) % (length / seen) * seen;
    const std::optional<Pages> part = CountExactly(at, at + seen, parent);
    if (!part) return std::nullopt;
    for (const auto kind : {&Pages::anon, &Pages::file}) {
      for (const auto amount : {&Bytes::resident, &Bytes::exclusive, &Bytes::orphaned})
        sum.*kind.*amount += static_cast<uint64_t>(static_cast<__uint128_t>(*part.*kind.*amount) * length / seen);
    }
  }
  return sum;
}

std::optional<PageMap::Pages> PageMap::CountExactly(uint64_t begin, uint64_t end, const PageMap* parent) const {
  const uint64_t page_bytes = PageBytes();
  Pages pages;
  std::array<uint64_t, 4096> entries, parents;
  for (uint64_t page = begin / page_bytes; page * page_bytes < end;) {
    const size_t wanted = std::min<uint64_t>(entries.size(), (end + page_bytes - 1) / page_bytes - page);
    const auto offset = static_cast<off_t>(page * sizeof(uint64_t));
    const ssize_t got = pread(fd_.get(), entries.data(), wanted * sizeof(uint64_t), offset);
    if (got < static_cast<ssize_t>(sizeof(uint64_t))) return std::nullopt;
    const auto read = std::span(entries).first(got / sizeof(uint64_t));
    const bool has_parents = parent != nullptr && std::ranges::any_of(read, IsShared) &&
                             pread(parent->fd_.get(), parents.data(), got, offset) == got;
    for (size_t i = 0; i < read.size(); ++i, ++page) {
      if ((read[i] & (kPresent | kSwapped)) == 0) continue;
      const uint64_t overlap = std::min(end, (page + 1) * page_bytes) - std::max(begin, page * page_bytes);
      Bytes& bytes = (read[i] & kFileOrShared) != 0 ? pages.file : pages.anon;
      bytes.resident += overlap;
      if (!IsShared(read[i])) {
        bytes.exclusive += overlap;
      } else if (has_parents && !IsShared(parents[i])) {
        bytes.orphaned += overlap;
      }
    }
  }
  return pages;
}

}  // namespace memcreep
