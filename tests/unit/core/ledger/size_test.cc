#include "core/ledger/size.h"

#include <catch2/catch.hpp>

using memcreep::ledger::ParseSize;

TEST_CASE("sizes are read as people type them") {
  CHECK(ParseSize("24GB") == 24'000'000'000);
  CHECK(ParseSize("24 GiB") == 24ULL << 30);
  CHECK(ParseSize("24g") == 24ULL << 30);
  CHECK(ParseSize("512Mi") == 512ULL << 20);
  CHECK(ParseSize("1.5G") == 3ULL << 29);
  CHECK(ParseSize(" 2kb\r\n") == 2000);
  CHECK(ParseSize(".5k") == 512);
  CHECK(ParseSize("4096") == 4096);
  CHECK(ParseSize("7 B") == 7);
}

TEST_CASE("what is no size is refused") {
  const char* text =
      GENERATE("", " ", "GB", ".", "-1", "1,5G", "1e9", "24 GX", "1iB", "1 2", "99999999999999999999", "9999999P");
  CAPTURE(text);
  CHECK_FALSE(ParseSize(text));
}
