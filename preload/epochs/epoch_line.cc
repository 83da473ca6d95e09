#include "preload/epochs/epoch_line.h"

#include "core/ledger/text.h"

namespace memcreep::shim {
namespace {

using ledger::After;
using ledger::Head;
using ledger::IsDigit;
using ledger::IsLetter;
using ledger::Lower;

constexpr size_t kMaxDigits = 12;

bool SameIgnoringCase(std::string_view a, std::string_view b) { return std::ranges::equal(a, b, {}, Lower, Lower); }

std::string_view Skip(std::string_view text, std::string_view characters) {
  return After(text, text.find_first_not_of(characters));
}

std::optional<int64_t> TakeNumber(std::string_view& text) {
  const size_t digits = text.size() - Skip(text, "0123456789").size();
  if (digits == 0 || digits > kMaxDigits) return std::nullopt;
  const int64_t number = ledger::LeadingNumber(text, 0);
  text = After(text, digits);
  return number;
}

// Words that stand where a timestamp or a value does, and change from line to line.
bool IsPassing(std::string_view word) {
  constexpr std::string_view kWords =
      "mon tue wed thu fri sat sun jan feb mar apr may jun jul aug sep oct nov dec nan inf";
  for (size_t at = 0; word.size() == 3 && at < kWords.size(); at += 4) {
    if (SameIgnoringCase(word, Head(After(kWords, at), 3))) return true;
  }
  return word.size() < 2 || SameIgnoringCase(word, "am") || SameIgnoringCase(word, "pm");
}

uint64_t SequenceOf(std::string_view prefix) {
  // What a progress bar left on the line, as in "12/50 [00:01<00:03, 9.1it/s]{'epoch': 1}", is not the line's own.
  for (const std::string_view bar_end : {"it/s]", "s/it]"}) {
    if (const size_t at = prefix.rfind(bar_end); at != std::string_view::npos) prefix = After(prefix, at + 5);
  }
  uint64_t hash = 0;
  for (size_t at = 0; at < prefix.size();) {
    size_t end = at;
    while (end < prefix.size() && IsLetter(prefix[end])) ++end;
    const bool is_unit = at > 0 && IsDigit(prefix[at - 1]);
    if (!is_unit && !IsPassing(Head(After(prefix, at), end - at))) {
      for (size_t i = at; i < end; ++i) hash = ledger::Mix(hash, Lower(prefix[i]));
    }
    at = end + 1;
  }
  return hash;
}

// `rest` is what follows the word.
std::optional<EpochLine> ParseAfterWord(std::string_view line, std::string_view rest, bool complete) {
  if (rest.size() > 1 && rest[0] == '(' && IsLetter(rest[1])) rest = After(After(rest, rest.find(')')), 1);
  rest = Skip(rest, " \t:=#[('\"");
  const std::string_view prefix = Head(line, line.size() - rest.size());
  const std::optional<int64_t> number = TakeNumber(rest);
  if (!number) return std::nullopt;
  if (rest.size() > 1 && rest[0] == '.' && IsDigit(rest[1])) rest = Skip(After(rest, 1), "0123456789");
  // A percentage, a duration or a file's name.
  if (rest.starts_with('%') || rest.starts_with('_') || (!rest.empty() && IsLetter(rest[0])) ||
      (rest.size() > 1 && (rest[0] == '.' || rest[0] == '-') && IsLetter(rest[1]))) {
    return std::nullopt;
  }
  int64_t planned = 0;
  std::string_view tail = Skip(rest, " ");
  if (tail.starts_with('/') || tail.starts_with("of ")) {
    tail = Skip(tail, "/of ");
    planned = TakeNumber(tail).value_or(0);
  }
  if (!complete && (tail.empty() || tail == ".")) return std::nullopt;
  return EpochLine{*number, planned, SequenceOf(prefix)};
}

}  // namespace

std::optional<EpochLine> ParseEpochLine(std::string_view line, std::string_view word, bool complete) {
  for (size_t at = 0; !word.empty() && at + word.size() <= line.size(); ++at) {
    if (Lower(line[at]) != Lower(word[0]) || !SameIgnoringCase(Head(After(line, at), word.size()), word)) continue;
    if (at > 0 && IsLetter(line[at - 1])) continue;
    if (auto found = ParseAfterWord(line, After(line, at + word.size()), complete)) return found;
  }
  return std::nullopt;
}

}  // namespace memcreep::shim
