#include <catch2/catch.hpp>

#include "tests/fuzz/log_line.h"
#include "tests/fuzz/seeded.h"

TEST_CASE("any log can be scanned") {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const std::string log = memcreep::fuzz::Shuffled({"Epoch",   "epoch",
                                                      "step",    "it",
                                                      "_",       ",",
                                                      "|",       "000",
                                                      " ",       "[",
                                                      "]",       "(",
                                                      ")",       ":",
                                                      "=",       "/",
                                                      ".",       "%",
                                                      "-",       "'",
                                                      "7",       "99999999999",
                                                      "\n",      "\r",
                                                      "\x1b[1m", std::string(500, 'x')},
                                                     20, random);
    CAPTURE(log);
    REQUIRE_NOTHROW(memcreep::fuzz::FuzzLogLine(log));
  }
}
