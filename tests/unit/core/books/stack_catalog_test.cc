#include "core/books/stack_catalog.h"

#include <catch2/catch.hpp>

namespace memcreep {

TEST_CASE("the site is the user's line, else Python's, else the first outside the allocators") {
  const std::vector<Frame> frames = {{.function = "operator new(unsigned long)", .module = "/lib/libstdc++.so.6"},
                                     {.function = "decode", .module = "/lib/libjpeg.so"},
                                     {.is_python = true},
                                     {.is_python = true, .is_own = true}};
  CHECK(SiteOf({0, 1, 2, 3}, frames) == 3U);
  CHECK(SiteOf({0, 1, 2}, frames) == 2U);
  CHECK(SiteOf({0, 1}, frames) == 1U);
  CHECK_FALSE(SiteOf({0}, frames));
}

}  // namespace memcreep
