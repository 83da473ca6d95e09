#include "tests/fuzz/torn_heap.h"

#include <catch2/catch.hpp>

#include "tests/fuzz/seeded.h"

namespace memcreep::fuzz {
namespace {

TEST_CASE("the heap reader comes to an end on a heap that is torn") {
  std::mt19937 random(1);
  for (size_t size = 1; size < 256; size *= 2)
    CHECK_NOTHROW(FuzzHeap(WithBytesChanged(std::string(size, 0), 99, random)));
}

}  // namespace
}  // namespace memcreep::fuzz
