// Finds the function, file, line and source text of frames, from the files on this machine.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/recording/recording.h"

namespace memcreep {

struct SymbolRequest {
  journal::Frame frame;
  std::string place;  // The frame's two texts.
  std::string name;
  std::string directory;       // What a relative Python file is relative to.
  int64_t unchanged_since_ns;  // A file that has no build id and was modified after this wall time is not used.
};

// Gives one Symbol for each request. A module whose build id differs is never read.
std::vector<journal::Symbol> Symbolize(std::span<const SymbolRequest> requests);

// Resolves the frames that the collector did not get to.
void SymbolizeMissing(Recording& recording);

}  // namespace memcreep
