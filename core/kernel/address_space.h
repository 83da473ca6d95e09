// One process's memory as the kernel lists it, at one moment.
#pragma once

#include <span>

#include "core/kernel/page_map.h"
#include "core/kernel/proc.h"

namespace memcreep {

struct Span {
  uint64_t begin = 0, end = 0;
};

// The kernel's cost for smaps grows with every resident page. For a large process, its figures are estimated instead,
// from a fixed number of samples of pagemap. A page that a family shares is then its root's.
struct Sampling {
  uint64_t resident_bytes = 0, anon_bytes = 0;  // From its status.
  std::string parent;                           // The directory of the one that it shares pages with, if any.
  uint64_t siblings = 1;                        // Among how many its orphaned pages are divided.
  uint64_t most_shared_bytes = UINT64_MAX;      // Of its anonymous pages, with those in swap.
  uint64_t families = 1;                        // Among how many the cache of a file is.
};

class AddressSpace {
 public:
  // `process` is its directory in /proc.
  AddressSpace(const Kernel& kernel, const std::string& process, const std::optional<Sampling>& sampling = {});
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;

  // Empty if the process has gone, or may not be read.
  const std::vector<proc::Area>& areas() const { return areas_; }
  const PageMap& pages() const { return pages_; }
  bool is_sampled() const { return is_sampled_; }
  int error() const { return error_; }  // The errno, if they could not be read.

  // gVisor gives each page's whole size as its Pss. On Linux some page is always shared, if only libc's or the
  // ledger's.
  bool DividesSharedPages() const;

  // The anonymous bytes of a range that are present or swapped. pagemap is asked only where smaps cannot tell.
  uint64_t Resident(Span range) const;

  // The same for ranges that an allocator may have given back with MADV_FREE. Neither file says which pages those are,
  // so an area's are taken off the ranges in it, in proportion.
  std::vector<uint64_t> ResidentOfPools(std::span<const Span> pools) const;

  // Where glibc keeps its blocks: [heap] and the threads' arenas. Large blocks that it maps singly are not included.
  std::vector<Span> GlibcPools() const;

 private:
  bool EstimateAreas(const Kernel& kernel, const Sampling& sampling);
  std::span<const proc::Area> AreasIn(Span range) const;
  uint64_t Present(const proc::Area& area, Span range) const;

  std::string smaps_;
  std::vector<proc::Area> areas_;
  PageMap pages_;
  int error_ = 0;
  bool is_sampled_ = false;
};

}  // namespace memcreep
