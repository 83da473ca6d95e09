// Joins the pieces that a process writes to one descriptor into lines, and reports what those count.
#pragma once

#include "core/ledger/text.h"
#include "preload/epochs/counter_line.h"
#include "preload/epochs/epoch_line.h"

namespace memcreep::shim {

class LogScanner {
 public:
  // Calls `found(Sighting)` once for each number, as early as it is certain: a progress bar's line is not ended until
  // the next redraw. A line names one epoch at most. With a `given_word`, nothing else is looked for.
  template <typename Found>
  void Feed(std::string_view bytes, std::string_view given_word, Found found) {
    for (const char c : bytes) {
      if (c == '\n' || c == '\r') {
        Examine(given_word, true, found);
        DropLine();
      } else if (c == '\x1b') {
        escape_ = Escape::kOpened;
      } else if (escape_ == Escape::kOpened) {
        escape_ = c == '[' ? Escape::kParameters : Escape::kNone;
      } else if (escape_ == Escape::kParameters) {
        if (c >= '@') escape_ = Escape::kNone;
      } else if (size_ < line_.size() && c != '\b') {
        line_[size_++] = c;
        has_open_number_ = has_open_number_ || ledger::IsDigit(c);
      }
    }
    Examine(given_word, false, found);
  }

  void DropLine() {
    size_ = examined_ = 0;
    escape_ = Escape::kNone;
    has_open_number_ = named_epoch_ = false;
  }

  std::string_view line() const { return {line_.data(), size_}; }

 private:
  enum class Escape : uint8_t { kNone, kOpened, kParameters };

  template <typename Found>
  void Examine(std::string_view given_word, bool complete, Found found) {
    if (!has_open_number_) return;
    const bool is_given = !given_word.empty() && !IsEpochWord(given_word);
    if (auto epoch = named_epoch_ ? std::nullopt : ParseEpochLine(line(), is_given ? given_word : "epoch", complete)) {
      named_epoch_ = true;
      if (is_given) {
        epoch->form = ledger::Form::kGivenWord;
        epoch->unit = UnitOfWord(given_word);
      }
      found(*epoch);
    }
    if (!given_word.empty()) return;
    while (const auto counter = NextCounter(line(), examined_, complete)) found(*counter);
    // The 5 of "epoch 5.03" may be settled, and the 03 not.
    has_open_number_ = examined_ < size_;
  }

  std::array<char, 1024> line_;  // The rest of a longer line is ignored. Its pages stay untouched until it is used.
  size_t size_ = 0;
  size_t examined_ = 0;
  Escape escape_ = Escape::kNone;
  bool has_open_number_ = false;
  bool named_epoch_ = false;
};

}  // namespace memcreep::shim
