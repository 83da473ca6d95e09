// Joins the pieces that a process writes to one descriptor into lines, and reports those that name an epoch.
#pragma once

#include "core/ledger/text.h"
#include "preload/epochs/epoch_line.h"

namespace memcreep::shim {

class LogScanner {
 public:
  // Calls `found(EpochLine)` at most once a line, as early as its number is certain: a progress bar's line is not
  // ended until the next redraw.
  template <typename Found>
  void Feed(std::string_view bytes, std::string_view word, Found found) {
    for (const char c : bytes) {
      if (c == '\n' || c == '\r') {
        Examine(word, true, found);
        size_ = 0;
        reported_ = false;
        escape_ = Escape::kNone;
      } else if (c == '\x1b') {
        escape_ = Escape::kOpened;
      } else if (escape_ == Escape::kOpened) {
        escape_ = c == '[' ? Escape::kParameters : Escape::kNone;
      } else if (escape_ == Escape::kParameters) {
        if (c >= '@') escape_ = Escape::kNone;
      } else if (size_ < line_.size()) {
        line_[size_++] = c;
        changed_ = true;
      }
    }
    if (changed_) Examine(word, false, found);
  }

 private:
  enum class Escape : uint8_t { kNone, kOpened, kParameters };

  template <typename Found>
  void Examine(std::string_view word, bool complete, Found found) {
    changed_ = false;
    if (reported_) return;
    if (const auto line = ParseEpochLine({line_.data(), size_}, word, complete)) {
      reported_ = true;
      found(*line);
    }
  }

  std::array<char, 1024> line_{};  // The rest of a longer line is ignored.
  size_t size_ = 0;
  Escape escape_ = Escape::kNone;
  bool changed_ = false;
  bool reported_ = false;
};

}  // namespace memcreep::shim
