#include "tools/render/card.h"

#include <catch2/catch.hpp>

namespace memcreep {

TEST_CASE("a finding is not cleared while it is the suspect") {
  Report report;
  report.stacks.emplace_back();
  const Finding copies{.cause = Cause::kCopyOnWrite, .role = Role::kWorkers};
  CHECK(CardOf(EntryOf(copies), report).aside == "copy-on-write, not a leak");
  report.diagnosis.suspect = copies;
  CHECK(CardOf(EntryOf(copies), report).aside == "copy-on-write");
}

}  // namespace memcreep
