// What `memcreep watch` shows, apart from how a terminal is driven. All text here is printable.
#pragma once

#include "core/model/report.h"

namespace memcreep {

enum class Tone : uint8_t { kPlain, kBold, kDim, kBad, kGood, kUnsure, kAccent };

struct ViewSpan {
  std::string text;
  Tone tone = Tone::kPlain;
};
using ViewLine = std::vector<ViewSpan>;

// At most `height` lines. The bar and the chart fit `width`; other lines may need to be cut.
std::vector<ViewLine> LayOutView(const Report& report, int width, int height);

// The same in one line, for a log.
std::string StatusLine(const Report& report);

}  // namespace memcreep
