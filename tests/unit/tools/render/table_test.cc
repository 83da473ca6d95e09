#include "tools/render/table.h"

#include <catch2/catch.hpp>

namespace memcreep {

TEST_CASE("columns line up whatever their characters' widths") {
  CHECK(FormatTable({{"学習.py", "1"}, {"cafe\u0301.py", "2"}, {"a.py", "3"}}, "lr") ==
        "学習.py   1\ncafe\u0301.py   2\na.py      3\n");
  CHECK(WrapText("学習 学習 学習", "", 9) == "学習 学習\n学習\n");
}

}  // namespace memcreep
