#include "preload/epochs/counter_line.h"

#include "preload/epochs/words.h"

namespace memcreep::shim {
namespace {

using ledger::After;
using ledger::Form;
using ledger::Head;
using ledger::IsDigit;
using ledger::IsLetter;

constexpr size_t kLongestUnit = 20;

bool IsInName(char c) { return IsLetter(c) || c == '_'; }
bool IsSeparator(char c) { return std::string_view(" \t:=#[('\"|").find(c) != std::string_view::npos; }
bool Has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
std::string_view Without(std::string_view text, std::string_view end) { return Head(text, text.size() - end.size()); }

bool EndsIn(std::string_view word, std::string_view end) {
  return word.size() > end.size() && SameIgnoringCase(After(word, word.size() - end.size()), end);
}

std::string_view Singular(std::string_view word) {
  if (EndsIn(word, "ches") || EndsIn(word, "sses")) return Without(word, "es");
  return word.size() > 3 && EndsIn(word, "s") && !EndsIn(word, "ss") ? Without(word, "s") : word;
}

// The last part of a name such as "global_step" or "batch_idx" that says what it counts.
std::string_view StemOf(std::string_view name) {
  const std::string_view last = Trailing(name, IsLetter);
  if (last.size() == name.size() || !IsAmong(last, {"idx", "index", "num", "no", "id", "count"})) return Singular(last);
  return Singular(Trailing(Head(name, name.size() - last.size() - 1), IsLetter));
}

// Empty for a word that training loops do not usually count by.
std::string_view KnownUnit(std::string_view stem) {
  if (IsAmong(stem, {"step", "timestep"})) return "step";
  if (IsAmong(stem, {"iteration", "iter", "itr", "it"})) return "iteration";
  for (const std::string_view unit : {"episode", "batch", "update", "round", "generation", "trial", "fold"}) {
    if (SameIgnoringCase(stem, unit)) return unit;
  }
  return {};
}

// These can rise as evenly as a counter does.
bool IsMeasure(std::string_view word) {
  return IsAmong(word, {"s",      "ms",   "sec",    "second", "min",   "minute", "b",        "byte",    "kb",
                        "mb",     "gb",   "kib",    "mib",    "gib",   "time",   "elapsed",  "eta",     "took",
                        "rss",    "mem",  "loss",   "acc",    "score", "reward", "accuracy", "correct", "size",
                        "memory", "len",  "length", "pid",    "rank",  "worker", "thread",   "process", "gpu",
                        "cpu",    "cuda", "port",   "py",     "info",  "debug",  "error",    "warning"});
}

bool StartsThousands(std::string_view text) {
  return text.starts_with(',') && Leading(After(text, 1), IsDigit).size() == 3;
}

// Reads "12,000" as one number.
std::optional<int64_t> TakeCount(std::string_view& text) {
  const bool may_go_on = Leading(text, IsDigit).size() <= 3;
  std::optional<int64_t> count = TakeNumber(text);
  for (int groups = 0; count && may_go_on && groups < 3 && StartsThousands(text); ++groups) {
    *count = *count * 1000 + ledger::LeadingNumber(After(text, 1), 0);
    text = After(text, 4);
  }
  return count;
}

// "train step 5" and "val step 5" are two counters. Words further back are too often a file's name or a result.
uint64_t KeyOf(std::string_view before, std::string_view name) {
  std::string_view word;
  for (before = AfterBar(before); !before.empty() && IsPassing(word);) {
    before = Without(before, Trailing(before, [](char c) { return !IsLetter(c); }));
    word = Trailing(before, IsLetter);
    before = Without(before, word);
  }
  return MixWord(ledger::Mix(MixWord(1, IsPassing(word) ? "" : word), 0), name);
}

std::string_view UnitOfBarWord(std::string_view word) {
  if (word == "it") return "step";
  return word.size() < 2 || word.size() > kLongestUnit ? "round" : UnitOfWord(word);
}

// tqdm names its unit in the rate, as in "9.1tile/s" or "2.5s/tile".
std::string_view UnitOfTqdm(std::string_view before, std::string_view rest) {
  if (SameIgnoringCase(Singular(Leading(Skip(before, " "), IsLetter)), "epoch") &&
      !std::ranges::any_of(Head(before, before.find(':')), IsDigit)) {
    return "epoch";
  }
  const std::string_view rate = Skip(After(rest, rest.find(',')), ", ?.0123456789");
  return UnitOfBarWord(Leading(rate.starts_with("s/") ? After(rate, 2) : rate, IsLetter));
}

// A number with what stands around it.
struct Place {
  std::string_view before;
  int64_t number;
  std::optional<int64_t> total;
  std::string_view rest;
};

std::optional<Sighting> AsBar(const Place& place) {
  const auto& [before, number, total, rest] = place;
  // A bar's description may change with every item, so it is known by its length.
  const uint64_t key = ledger::Mix(2, total.value_or(0));
  if (total && Has(before, "%|") && rest.starts_with(" ["))
    return Sighting{number, *total, key, Form::kBar, UnitOfTqdm(before, rest)};
  if (total) return std::nullopt;
  if (rest.starts_with("/Unknown")) return Sighting{number, 0, key, Form::kBar, "step"};
  // With no total, tqdm writes "120it [00:01, 9.1it/s]".
  const std::string_view word = Leading(rest, IsLetter);
  const std::string_view clock = After(rest, word.size());
  if (word.size() < 2 || IsMeasure(word) || !clock.starts_with(" [") || !Has(Head(clock, 6), ":")) return std::nullopt;
  return Sighting{number, 0, KeyOf(before, word), Form::kBar, UnitOfBarWord(word)};
}

// Keras's " 3/50 ━━", "Epoch: [1][20/500]", or a boosting library's "[12]".
std::optional<Sighting> AsBareNumber(const Place& place) {
  const auto& [before, number, total, rest] = place;
  if (total) {
    const bool counts_steps = Has(rest, "/step") || Has(before, "poch") || rest.starts_with(" [");
    return Sighting{number, *total, ledger::Mix(3, *total), Form::kBar, counts_steps ? "step" : "round"};
  }
  if (!Skip(before, " [").empty() || !(rest.starts_with(']') || rest.starts_with(':'))) return std::nullopt;
  return Sighting{number, 0, ledger::Mix(4, rest[0]), Form::kOwnWord, "round"};
}

// Part of a fraction, a time, a date, a percentage, an amount or a file's name.
bool GoesOn(std::string_view rest) {
  if (rest.empty()) return false;
  if (IsInName(rest[0]) || rest[0] == '%' || rest[0] == '/') return true;
  return rest.size() > 1 &&
         ((Has(".-", Head(rest, 1)) && IsLetter(rest[1])) || (Has(".-:", Head(rest, 1)) && IsDigit(rest[1])));
}

std::optional<Sighting> AsCounter(const Place& place) {
  const auto& [before, number, total, rest] = place;
  if (total && number > *total) return std::nullopt;
  const std::string_view gap = Trailing(before, IsSeparator);
  const std::string_view name = Trailing(Without(before, gap), IsInName);
  const std::string_view stem = StemOf(name);
  if (gap.empty() && !before.empty() && (KnownUnit(stem).empty() || before.ends_with('_'))) return std::nullopt;
  if (const auto bar = AsBar(place)) return bar;
  if (GoesOn(rest) || SameIgnoringCase(stem, "epoch")) return std::nullopt;

  const auto named = [&](Form form, std::string_view unit) {
    return Sighting{place.number, place.total.value_or(0), KeyOf(Without(Without(place.before, gap), name), name), form,
                    unit};
  };
  const std::string_view next = rest.starts_with(' ') ? Leading(After(rest, 1), IsLetter) : "";
  if (const std::string_view unit = KnownUnit(stem); !unit.empty()) return named(Form::kKnownWord, unit);
  // In "after 20 steps" the word follows. In "loss 3 steps 20" it belongs to the next number.
  const std::string_view then = Skip(After(rest, 1 + next.size()), " :=|");
  const bool describes =
      !next.empty() && (then.empty() || !IsDigit(then[0]) || Skip(then, "0123456789").starts_with('.'));
  if (describes && Singular(next) != next && !KnownUnit(Singular(next)).empty())
    return named(Form::kKnownWord, KnownUnit(Singular(next)));
  if (IsPassing(stem) || (total && IsAmong(stem, {"info", "debug"}))) return AsBareNumber(place);
  if (IsMeasure(stem) || (describes && IsMeasure(Singular(next))) || stem.size() > kLongestUnit) return std::nullopt;
  // "Processed 300 files" counts files.
  const bool is_no_noun = EndsIn(stem, "ed") || EndsIn(stem, "ing") || IsAmong(stem, {"progress", "done", "at", "of"});
  if (!is_no_noun) return named(Form::kOwnWord, stem);
  return named(Form::kOwnWord, describes && Singular(next) != next ? Singular(Head(next, kLongestUnit)) : "round");
}

}  // namespace

std::optional<Sighting> NextCounter(std::string_view line, size_t& at, bool complete) {
  while ((at += Leading(After(line, at), [](char c) { return !IsDigit(c); }).size()) < line.size()) {
    std::string_view rest = After(line, at);
    const std::optional<int64_t> number = TakeCount(rest);
    if (!number) rest = Skip(rest, "0123456789");
    std::optional<int64_t> total;
    std::string_view tail = Skip(rest, " ");
    if (tail.starts_with('/') || tail.starts_with("of ")) {
      tail = Skip(tail, "/of ");
      if ((total = TakeCount(tail))) rest = tail;
    }
    if (!complete && Skip(tail, " .,").empty()) return std::nullopt;
    const std::string_view before = Head(line, at);
    at = line.size() - rest.size();
    if (const auto found = number ? AsCounter({before, *number, total, rest}) : std::nullopt) return found;
  }
  return std::nullopt;
}

std::string_view UnitOfWord(std::string_view word) {
  const std::string_view stem = StemOf(word);
  if (stem.empty()) return "round";
  return KnownUnit(stem).empty() ? stem : KnownUnit(stem);
}

bool IsData(std::string_view line) {
  line = Skip(line, " [");
  if (line.starts_with('{') || line.starts_with('"')) return true;
  for (size_t at = 0; (at = line.find(',', at)) < line.size() - 1; ++at) {
    if (line[at + 1] != ' ' && !StartsThousands(After(line, at))) return true;
  }
  return false;
}

}  // namespace memcreep::shim
