#include "tools/doctor/remark.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace memcreep {
namespace {

std::string SightLabel(Remark::Sight sight, const Style& style) {
  if (sight == Remark::Sight::kSeen) return style.Green("ok     ");
  if (sight == Remark::Sight::kPartly) return style.Yellow("partly ");
  return sight == Remark::Sight::kUnseen ? style.Red("unseen ") : style.Dim("note   ");
}

}  // namespace

std::string RenderRemarks(const Remarks& remarks, const Style& style) {
  std::string text;
  for (const Remark& remark : remarks) {
    absl::StrAppend(&text, SightLabel(remark.sight, style), absl::StrFormat(" %-10s ", remark.topic),
                    Printable(remark.text), "\n");
  }
  const auto any = [&](Remark::Sight sight) { return std::ranges::count(remarks, sight, &Remark::sight) > 0; };
  return text + "\n" +
         style.Bold(any(Remark::Sight::kUnseen)   ? "Much would be missed. See the lines marked `unseen`."
                    : any(Remark::Sight::kPartly) ? "Ready, with less detail where a line is marked `partly`."
                                                  : "Ready.") +
         "\n";
}

}  // namespace memcreep
