#include "preload/epochs/round_finder.h"

#include <catch2/catch.hpp>
#include <map>
#include <vector>

#include "preload/epochs/log_scanner.h"

namespace memcreep::shim {
namespace {

using os::kMillisecond;
using os::kSecond;

class MadeUpLog {
 public:
  struct Marked {
    int64_t number;
    uint64_t age_ns;
    bool leads;
    uint32_t advance;
  };

  void Say(const std::string& line, uint64_t pause_ns, ledger::Origin origin = ledger::Origin::kConsole) {
    scanner_.Feed(line + "\n", "", [&](const Sighting& sighting) {
      const std::optional<Round> round = finder_.See(sighting, origin, age_ns_);
      if (!round) return;
      std::vector<Marked>& marked = marked_[std::string(sighting.unit)];
      for (const Round::Earlier& earlier : round->earlier) marked.push_back({earlier.number, earlier.age_ns});
      marked.push_back({sighting.number, age_ns_, round->leads, round->advance});
    });
    age_ns_ += pause_ns;
  }

  const std::vector<Marked>& Of(const std::string& unit) { return marked_[unit]; }
  size_t Leading(const std::string& unit) { return std::ranges::count(Of(unit), true, &Marked::leads); }

 private:
  LogScanner scanner_;
  RoundFinder finder_;
  uint64_t age_ns_ = 0;
  std::map<std::string, std::vector<Marked>> marked_;
};

std::string Numbered(const char* word, int64_t number) { return word + (" " + std::to_string(number)) + " "; }

TEST_CASE("a run of any length has enough marks, evenly spread, and no more") {
  const auto [seconds, pause_ns, least, most] = GENERATE(table<uint64_t, uint64_t, size_t, size_t>(
      {{20, kMillisecond, 60, 160}, {3600, 20 * kMillisecond, 200, 450}, {7 * 86400, 5 * kSecond, 1000, 6500}}));
  for (const Pace::Allowance allowance : {Pace::kCounters, Pace::kEpochs}) {
    Pace pace;
    size_t kept = 0;
    for (uint64_t age = 0, last = 0; age < seconds * kSecond; age += pause_ns) {
      if (!pace.Admit(age, allowance)) continue;
      ++kept;
      if (age - std::exchange(last, age) > seconds * kSecond / 30) FAIL("a gap before " << age);
    }
    CHECK(kept >= least);
    CHECK(kept <= most);
  }
}

TEST_CASE("ordinary epochs and a short job's steps are all kept") {
  MadeUpLog log;
  for (int n = 0; n < 20; ++n) log.Say(Numbered("step", n), 100 * kMillisecond);
  for (int n = 0; n < 1000; ++n) log.Say(Numbered("epoch", n), kSecond);
  CHECK(log.Of("step").size() == 20);
  CHECK(log.Leading("epoch") == 1000);
}

TEST_CASE("only the likely leader is worth readings") {
  MadeUpLog log;
  for (int64_t n = 0; n < 40; ++n)
    log.Say(Numbered("episode", n) + Numbered("steps", n * n * 37 % 11) + Numbered("shard", n), kSecond);
  CHECK(log.Leading("episode") == 39);
  CHECK(log.Leading("step") == 0);
  CHECK(log.Of("shard").empty());
}

TEST_CASE("steps stop leading once there are enough epochs") {
  MadeUpLog log;
  for (int n = 0; n < 40; ++n) log.Say(Numbered("epoch", n / 2) + Numbered("step", n), kSecond);
  CHECK(log.Leading("step") == 9);
  CHECK(log.Of("step").size() == 40);
}

TEST_CASE("an unusual word counts only if it rises evenly, and then from its first value") {
  MadeUpLog log;
  for (int64_t n = 1; n < 10; ++n) log.Say(Numbered("token", n * n) + Numbered("shard", 5 * n), kSecond);
  CHECK(log.Of("token").empty());
  REQUIRE(log.Of("shard").size() == 9);
  CHECK(log.Of("shard")[1].age_ns == kSecond);
}

TEST_CASE("a data file is marked only while the log shows nothing") {
  MadeUpLog log;
  for (int n = 0; n < 20; ++n) {
    if (n >= 5) log.Say(Numbered("step", n), 0);
    log.Say(Numbered("epoch", n), kSecond, ledger::Origin::kData);
  }
  CHECK(log.Of("epoch").size() == 7);
}

TEST_CASE("restarts that are thinned away are still counted") {
  MadeUpLog log;
  for (int n = 0; n < 5000; ++n) log.Say(Numbered("batch", n % 30), kMillisecond);
  uint64_t advanced = 1;
  for (const MadeUpLog::Marked& mark : log.Of("batch")) advanced += mark.advance;
  CHECK(advanced == log.Of("batch").back().age_ns / kMillisecond);
}

TEST_CASE("a log full of other numbers does not push a counter out") {
  MadeUpLog log;
  for (int n = 0; n < 8; ++n) {
    log.Say(Numbered("epoch", n / 2), kSecond);
    for (int i = 0; i < 500; ++i)
      log.Say({'q', static_cast<char>('a' + i % 26), static_cast<char>('a' + i / 26), ' ', '1'}, 0);
  }
  CHECK(log.Of("epoch").size() == 4);
}

}  // namespace
}  // namespace memcreep::shim
