#include "core/model/shares.h"

#include <catch2/catch.hpp>
#include <random>

namespace memcreep {
namespace {

TEST_CASE("packed shares come back as they were, while stacks change, come and go") {
  std::mt19937 random(1);
  SharePacker packer;
  std::vector<Share> list;
  std::vector<std::pair<Shares, std::vector<Share>>> kept = {{packer.Pack({}), {}}};
  for (uint32_t stack = 0; stack < 2000; ++stack) {
    list.insert(list.begin() + static_cast<ptrdiff_t>(random() % (list.size() + 1)), {1, 1, stack, 0, stack % 3});
    list[random() % list.size()].bytes += 1;
    if (random() % 8 != 0 && list.size() > 60)
      list.erase(list.begin() + static_cast<ptrdiff_t>(random() % list.size()));
    kept.emplace_back(packer.Pack(list), list);
  }
  CHECK(std::ranges::all_of(kept, [](const auto& pair) { return pair.first.List() == pair.second; }));
  kept.back().first.RenumberGroups(10);
  CHECK(kept.back().first.List()[0].group == list[0].group + 10U);
}

}  // namespace
}  // namespace memcreep
