// The pieces of a log line that every kind of count is made of. Pure.
#pragma once

#include <optional>

#include "core/ledger/text.h"

namespace memcreep::shim {

inline constexpr size_t kMaxDigits = 12;

inline bool SameIgnoringCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, ledger::Lower, ledger::Lower);
}

inline std::string_view Skip(std::string_view text, std::string_view characters) {
  return ledger::After(text, text.find_first_not_of(characters));
}

template <typename Predicate>
std::string_view Leading(std::string_view text, Predicate belongs) {
  return ledger::Head(text, std::ranges::find_if_not(text, belongs) - text.begin());
}

template <typename Predicate>
std::string_view Trailing(std::string_view text, Predicate belongs) {
  return ledger::After(text, text.rend() - std::find_if_not(text.rbegin(), text.rend(), belongs));
}

inline bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view other) { return SameIgnoringCase(word, other); });
}

inline std::optional<int64_t> TakeNumber(std::string_view& text) {
  const size_t digits = Leading(text, ledger::IsDigit).size();
  if (digits == 0 || digits > kMaxDigits) return std::nullopt;
  const int64_t number = ledger::LeadingNumber(text, 0);
  text = ledger::After(text, digits);
  return number;
}

// Words that stand where a timestamp or a value does, and change from line to line.
inline bool IsPassing(std::string_view word) {
  return word.size() < 2 || (word.size() < 4 && IsAmong(word, {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "jan",
                                                               "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep",
                                                               "oct", "nov", "dec", "nan", "inf", "am",  "pm"}));
}

// What a progress bar left on the line, as in "12/50 [00:01<00:03, 9.1it/s]{'epoch': 1}", is not the line's own.
inline std::string_view AfterBar(std::string_view prefix) {
  for (const std::string_view end : {"it/s]", "s/it]"}) {
    if (const size_t at = prefix.rfind(end); at != std::string_view::npos)
      prefix = ledger::After(prefix, at + end.size());
  }
  return prefix;
}

inline uint64_t MixWord(uint64_t hash, std::string_view word) {
  for (const char c : word) hash = ledger::Mix(hash, ledger::Lower(c));
  return hash;
}

}  // namespace memcreep::shim
