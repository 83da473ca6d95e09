// One process's memory as the kernel lists it, at one moment.
#pragma once

#include <span>

#include "core/collect/page_map.h"
#include "core/collect/proc.h"

namespace memcreep {

struct Span {
  uint64_t begin = 0, end = 0;
};

class AddressSpace {
 public:
  explicit AddressSpace(int process_directory);
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;

  // Empty if the process has gone, or may not be read.
  const std::vector<proc::Area>& areas() const { return areas_; }
  const PageMap& pages() const { return pages_; }
  bool was_refused() const { return refused_; }

  // The anonymous bytes of a range that are present or swapped. pagemap is asked only where smaps cannot tell.
  uint64_t Resident(Span range) const;

  // Where glibc keeps its blocks: [heap] and the threads' arenas. Large blocks that it maps singly are not included.
  std::vector<Span> GlibcPools() const;

 private:
  std::string smaps_;
  std::vector<proc::Area> areas_;
  PageMap pages_;
  bool refused_ = false;
};

}  // namespace memcreep
