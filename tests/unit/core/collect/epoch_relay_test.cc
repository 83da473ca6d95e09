#include "core/collect/epoch_relay.h"

#include <catch2/catch.hpp>

#include "core/collect/round_leader.h"

namespace memcreep {

TEST_CASE("the relay carries the unit, and a step does not hide the epoch before it") {
  std::string directory = std::filesystem::temp_directory_path() / "memcreep-relay-XXXXXX";
  REQUIRE(mkdtemp(directory.data()) != nullptr);
  EpochRelay sender(directory);
  EpochRelay receiver(directory);
  journal::Mark mark;
  mark.set_number(3);
  sender.Announce(mark);
  mark.set_form(journal::Mark::KNOWN_WORD);
  mark.set_unit("step");
  sender.Announce(mark);
  const std::vector<journal::Mark> both = receiver.Poll();
  mark.set_number(4);
  sender.Announce(mark);
  const std::vector<journal::Mark> next = receiver.Poll();
  CHECK(receiver.Poll().empty());
  std::filesystem::remove_all(directory);

  CHECK(both.size() == 2);
  REQUIRE(next.size() == 1);
  CHECK(next[0].unit() == "step");
  CHECK(next[0].number() == 4);
}

TEST_CASE("of several processes that count steps, one is worth the readings") {
  RoundLeader leader;
  CHECK(leader.Leads(1, 100, 0s));
  CHECK_FALSE(leader.Leads(2, 150, 1s));
  CHECK(leader.Leads(3, 900, 1s));
  CHECK_FALSE(leader.Leads(1, 100, 2s));
  CHECK(leader.Leads(1, 100, 9s));
}

}  // namespace memcreep
