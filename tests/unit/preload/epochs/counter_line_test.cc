#include "preload/epochs/counter_line.h"

#include <catch2/catch.hpp>
#include <vector>

#include "preload/epochs/log_scanner.h"
#include "preload/epochs/printed_text.h"

namespace memcreep::shim {
namespace {

// Such as "step 5/10, epoch 2".
std::string CountsIn(const std::vector<std::string>& writes, std::string_view given_word = "") {
  LogScanner scanner;
  std::string counts;
  for (const std::string& bytes : writes) {
    scanner.Feed(bytes, given_word, [&](const Sighting& found) {
      counts += (counts.empty() ? "" : ", ") + std::string(found.unit) + " " + std::to_string(found.number) +
                (found.planned != 0 ? "/" + std::to_string(found.planned) : "");
    });
  }
  return counts;
}

uint64_t CounterKey(std::string_view line) {
  size_t at = 0;
  return NextCounter(line, at, true).value().sequence;
}

// NOLINTNEXTLINE(cert-dcl50-cpp): it stands for printf.
std::string Printed(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PrintedText text(format, &arguments);
  std::string whole;
  for (std::string_view piece; !(piece = text.NextPiece()).empty();) whole += piece;
  va_end(arguments);
  return whole;
}

TEST_CASE("real logs name their counters") {
  const auto [line, counts] = GENERATE(table<std::string, std::string>({
      {"iter 100: loss 3.1234, time 7.02ms, mfu 1.5%", "iteration 100"},
      {"2024-12-26 10:00:01,123 INFO step 1,200/50,000 lr 1e-05", "step 1200/50000"},
      {"I1226 10:00:01.123456 77 train.py:12] global_step=40", "step 40"},
      {"|    total_timesteps  | 1000     |", "step 1000"},
      {"Episode 7\tAverage reward: 21.5", "episode 7"},
      {"Fold 3 of 5", "fold 3/5"},
      {"batch_idx: 12", "batch 12"},
      {"validation loss after 20 steps: 0.5", "step 20"},
      {"Epoch: [1][20/500]  loss 0.5", "epoch 1, step 20/500"},
      {" 24%|##4       | 120/500 [00:01<00:03, 9.1it/s]", "step 120/500"},
      {"tiles:  24%|##4 | 120/500 [00:01<00:03,  2.5s/tile]", "tile 120/500"},
      {"Epochs:  33%|### | 1/3 [00:01<00:03, 9.1it/s]", "epoch 1/3"},
      {"120it [00:01, 9.1it/s]", "step 120"},
      {"\b\b\x1b[1m 3/50\x1b[0m ━━━ 0s 9ms/step - loss: 0.5", "step 3/50"},
      {"     12/Unknown 1s 9ms/step", "step 12"},
      {"[12]\tvalidation_0-rmse:0.5", "round 12"},
      {"Processed 300 files", "file 300"},
      {"shard 12 written, took 3 s, using 512 MB", "shard 12"},
  }));
  CHECK(CountsIn({line + "\n"}) == counts);
}

TEST_CASE("amounts, times and names are no counters") {
  const std::string line = GENERATE("step 0.5", "step 12ms", "step 3%", "step=100.ckpt", "ckpt_step_100", "step -1",
                                    "resnet50", "on 12/26/2024", "step 7/5", "rank 3", "step 99999999999999999999");
  CHECK(CountsIn({line + "\n"}).empty());
}

TEST_CASE("a counter in pieces is reported once, when it is certain") {
  CHECK(CountsIn({"step", " ", "1", "2", " ", "loss", " ", "0.5", "\n"}) == "step 12");
  CHECK(CountsIn({"step 1", ",", "200", "/", "9000", "\n"}) == "step 1200/9000");
  CHECK(CountsIn({"step 12"}).empty());
}

TEST_CASE("a given word is the only one") {
  CHECK(CountsIn({"epoch 1 iter 5 step 7\n"}, "Iter") == "iteration 5");
  CHECK(CountsIn({"epoch 1 step 7\n"}, "epoch") == "epoch 1");
}

TEST_CASE("a counter is known by its word and the one before, and a bar by its length") {
  CHECK(CounterKey("cat.png done, train step 1") == CounterKey("dog.png failed, train step 2"));
  CHECK(CounterKey("[train] step 1") != CounterKey("[val] step 1"));
  CHECK(CounterKey("cat: 1%|#| 1/50 [") == CounterKey("dog: 2%|#| 2/50 ["));
  CHECK(CounterKey("1%|#| 1/50 [") != CounterKey("1%|#| 1/40 ["));
}

TEST_CASE("records of data are told from lines of a log") {
  CHECK(IsData(R"({"epoch": 3})"));
  CHECK(IsData("7,step 3,0.5"));
  CHECK_FALSE(IsData("2024-12-26 10:00:01,123 INFO step 1,200, loss 0.5"));
  CHECK_FALSE(IsData(""));
}

TEST_CASE("printf's words and whole numbers are found without formatting again") {
  CHECK(Printed("%s %d/%lu %c%%", "epoch", -3, uint64_t{1} << 40, 'x') == "epoch -3/1099511627776 x%");
  CHECK(Printed("%.2f %Lf %p %x step%5d%-4d%03d", 0.5, 2.0L, nullptr, 255, 7, 8, 9) == "? ? ? ? step 78 9");
  CHECK(Printed("%*.*s%s|%.2s", 9, 4, "steps", "", "its") == "step|it");
  CHECK(Printed("%s", nullptr) == "?");
  CHECK(Printed("a %2$s %1$d", 1, "b") == "a \n");
  CHECK(Printed("a %*1$d", 1) == "a \n");
  CHECK(Printed("100%") == "100\n");
}

}  // namespace
}  // namespace memcreep::shim
