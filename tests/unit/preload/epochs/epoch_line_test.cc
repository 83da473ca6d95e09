#include "preload/epochs/epoch_line.h"

#include <catch2/catch.hpp>
#include <vector>

#include "preload/epochs/log_scanner.h"

using memcreep::shim::ParseEpochLine;
using memcreep::shim::Sighting;

namespace {

std::vector<int64_t> Scan(const std::vector<std::string>& writes) {
  memcreep::shim::LogScanner scanner;
  std::vector<int64_t> numbers;
  for (const std::string& bytes : writes)
    scanner.Feed(bytes, "epoch", [&](const Sighting& line) { numbers.push_back(line.number); });
  return numbers;
}

uint64_t SequenceOf(std::string_view line) { return ParseEpochLine(line, "epoch", true).value().sequence; }

}  // namespace

TEST_CASE("real logs name their epochs") {
  const auto [line, number, planned] = GENERATE(table<const char*, int, int>({
      {"Epoch [1][5/993]", 1, 0},
      {"08/01 10:00:01 - mmengine - INFO - Epoch(train) [2][50/993]  lr: 1e-2", 2, 0},
      {"[Epoch 3][Batch 99]", 3, 0},
      {"Epoch 4/10", 4, 10},
      {"Epoch [4/273], Step [1/9]", 4, 273},
      {"epoch 4 of 12", 4, 12},
      {"{'loss': 0.5, 'learning_rate': 1e-05, 'epoch': 5.03}", 5, 0},
      {"{'loss': '0.5', 'epoch': '5.03'}", 5, 0},
      {"Epoch 0:  12%|#   | 6/50 [00:00<00:01, v_num=0]", 0, 0},
      {"2024-01-01 10:00:00 | INFO | train_inner | epoch 057:    100 / 1102 loss=9", 57, 0},
      {"EPOCH=7", 7, 0},
      {"Train Epoch: 8 [0/60000 (0%)]", 8, 0},
      {"epoch time 12.5, epoch #9", 9, 0},
  }));
  CAPTURE(line);
  const auto found = ParseEpochLine(line, "epoch", true);
  REQUIRE(found);
  CHECK(found->number == number);
  CHECK(found->planned == planned);
}

TEST_CASE("other mentions of epochs are no boundaries") {
  const char* line = GENERATE("max_epochs=273", "max: 273 epochs", "saved best_mAP_epoch_1.pth", "Epoch: 33%|###| 1/3",
                              "Epoch:  3.5%", "epoch took 12 s", "epoch: 12s", "epoch=3-step=100.ckpt",
                              "ckpt_epoch3.pt", "epoch=-1", "subepoch 3", "Epoch 99999999999999999999");
  CAPTURE(line);
  CHECK_FALSE(ParseEpochLine(line, "epoch", true));
}

TEST_CASE("another word can stand for epoch") {
  CHECK(ParseEpochLine("ITERATION 12: loss 3", "Iteration", true).value().number == 12);
  CHECK_FALSE(ParseEpochLine("Epoch 12", "step", true));
}

TEST_CASE("a sequence is keyed by its words, not by times or values") {
  CHECK(SequenceOf("Mon Dec 31 11:59:59 PM loss 1e-05 epoch 1") ==
        SequenceOf("Tue Jan  1 12:00:00 AM loss nan epoch 2"));
  CHECK(SequenceOf("Epoch(train) [1]") != SequenceOf("Epoch(val) [1]"));
  CHECK(SequenceOf("Epoch 1") != SequenceOf("best so far: epoch 1"));
}

TEST_CASE("lines are joined from pieces, and reported once, as soon as the number is certain") {
  CHECK(Scan({"Epoch", " ", "1", "2", "\n"}) == std::vector<int64_t>{12});
  CHECK(Scan({"Epoch 1"}).empty());
  CHECK(Scan({"Epoch: 3", "3%\n"}).empty());
  CHECK(Scan({"\rEpoch 0:   0%|", "   | 0/50"}) == std::vector<int64_t>{0});
  CHECK(Scan({"\x1b[1;3", "2mEpoch\x1b[0m \x1b[1m4\x1b[0m\n"}) == std::vector<int64_t>{4});
  CHECK(Scan({"epoch 1\nepoch 2\r\n"}) == std::vector<int64_t>{1, 2});
  CHECK(Scan({std::string(5000, 'x'), "\nepoch 6\n"}) == std::vector<int64_t>{6});
}
