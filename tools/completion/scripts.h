// Completion scripts for shells.
#pragma once

#include <span>

#include "tools/completion/synopsis.h"

namespace memcreep {

std::string BashCompletion(std::span<const Synopsis> commands);

// Works both as a file on fpath and when it is sourced.
std::string ZshCompletion(std::span<const Synopsis> commands);

}  // namespace memcreep
