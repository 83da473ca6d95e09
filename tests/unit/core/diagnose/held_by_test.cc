#include "core/diagnose/held_by.h"

#include <catch2/catch.hpp>

namespace memcreep {

TEST_CASE("a guessed way along a native list of like objects names no variable") {
  const auto kind_behind = [](const std::string& path) {
    Books books;
    books.stacks.emplace_back();
    HeapLook& look = books.heap_looks.emplace_back();
    look.holders.push_back({.kind = HolderKind::kPython, .path = path});
    look.parts.push_back({0, 0, 1e6});
    return HoldersOf(std::array{StackGain{0, 1e6}}, books).at(0).kind;
  };
  CHECK(kind_behind("job.py: update.<Compiled>.cache") == HolderKind::kPython);
  CHECK(kind_behind("job.py: update.<Compiled>.<Compiled>.<Compiled>.<Compiled>.cache") == HolderKind::kNative);
}

}  // namespace memcreep
