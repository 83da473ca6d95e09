#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "core/views/lots.h"
#include "tools/export/formats.h"
#include "tools/render/phrases.h"
#include "tools/render/terminal.h"

namespace memcreep {
namespace {

// The format has no escape for its separator.
std::string FoldedName(std::string_view text) {
  std::string name = Printable(text);
  std::ranges::replace(name, ';', ',');
  return name;
}

}  // namespace

std::string ExportFolded(const Report& report, const Period& period) {
  std::vector<std::string> names(report.frames.size());
  std::map<std::string, int64_t> stacks;
  for (const auto& [lot, bytes, change] : CompareLots(report, period.from.balance, period.to.balance)) {
    const int64_t amount = period.is_range ? change : bytes;
    if (amount == 0) continue;
    std::string line(Name(lot.role));
    const std::vector<FrameIndex>& frames = report.stacks[lot.stack].frames;
    for (auto index = frames.rbegin(); index != frames.rend(); ++index) {
      if (names[*index].empty()) names[*index] = FoldedName(PlacePhrase(report.frames[*index], report));
      absl::StrAppend(&line, ";", names[*index]);
    }
    if (lot.path != 0) absl::StrAppend(&line, ";", FoldedName(report.paths[lot.path]));
    stacks[absl::StrCat(line, ";[", std::string(Name(lot.account)), "]")] += amount;
  }
  std::string text;
  for (const auto& [line, amount] : stacks) {
    // Its readers take no negative counts.
    if (amount > 0) absl::StrAppend(&text, line, " ", amount, "\n");
  }
  return text;
}

}  // namespace memcreep
