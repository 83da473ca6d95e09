// One entry of the findings in words, as every format shows it. The words hold the job's text, unescaped.
#pragma once

#include "core/views/entries.h"
#include "tools/render/terminal.h"

namespace memcreep {

struct Card {
  struct Line {
    std::string label;  // "held by", "made at" or "through". Empty if it goes on from the line before.
    std::string place, detail;
  };

  std::string amount;  // "94% of the growth"
  std::string title;   // "tensors pile up in a list"
  std::string aside;   // "heap leak, +212 ± 6 MiB per epoch"
  std::vector<Line> lines;
  std::string evidence, advice;
};

Card CardOf(const Entry& entry, const Report& report);

// "probably train.py main(): total", or what is known instead.
std::string HolderPhrase(const Holder& holder);
// "list of 41,200"
std::string ContainerPhrase(const Holder& holder);

// `number` is 0 for a card with none.
std::string CardText(int number, const Card& card, Style style);

}  // namespace memcreep
