#include "core/heap/memory.h"

#include <catch2/catch.hpp>

namespace memcreep::heap {
namespace {

constexpr uint64_t kHeap = 0xaaaa'0000'0000;

class FilledWith : public Memory {
 public:
  explicit FilledWith(uint64_t word) : Memory(1), word_(word) { regions_.push_back({{kHeap, kHeap + (1 << 20)}}); }

 private:
  bool Fetch(uint64_t /*address*/, Line& line) override {
    std::memcpy(line.data(), &word_, sizeof word_);
    return true;
  }

  uint64_t word_;
};

TEST_CASE("a pointer loses its tag, and no other number changes") {
  constexpr uint64_t kTag = uint64_t{5} << 56;
  CHECK(FilledWith(kTag | (kHeap + 48)).Word(kHeap) == kHeap + 48);
  for (const uint64_t word : {kHeap + 48, kTag | 17, kTag << 4 | kHeap, kTag | uint64_t{1} << 50 | kHeap, UINT64_MAX})
    CHECK(FilledWith(word).Word(kHeap) == word);
}

}  // namespace
}  // namespace memcreep::heap
