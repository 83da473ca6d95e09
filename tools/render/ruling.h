// The decision of `check`, for a terminal, a pull request and a CI server.
#pragma once

#include "core/gate/judge.h"
#include "tools/render/terminal.h"

namespace memcreep {

std::string RenderRulingText(const Ruling& ruling, Style style);
std::string RenderRulingMarkdown(const Ruling& ruling);

// One test case for each criterion. An inconclusive one is an error, since CI servers show a skipped test as green.
std::string RenderRulingJunit(const Ruling& ruling);

}  // namespace memcreep
