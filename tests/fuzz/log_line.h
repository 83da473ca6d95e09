#pragma once

#include <algorithm>

#include "preload/epochs/log_scanner.h"
#include "tests/fuzz/require.h"

namespace memcreep::fuzz {

// Any output of a job, written whole and in pieces whose size its first byte chooses.
inline void FuzzLogLine(std::string_view bytes) {
  if (bytes.empty()) return;
  const size_t lines = 1 + std::ranges::count(bytes, '\n') + std::ranges::count(bytes, '\r');
  for (const size_t piece : {bytes.size(), size_t{1} + static_cast<uint8_t>(bytes[0]) % 16}) {
    shim::LogScanner scanner;
    size_t epochs = 0;
    for (size_t at = 0; at < bytes.size(); at += piece) {
      scanner.Feed(bytes.substr(at, piece), "", [&](const shim::Sighting& line) {
        Require(line.number >= 0 && line.planned >= 0, "a round's numbers are not negative");
        Require(!line.unit.empty(), "a round has a unit");
        shim::IsData(scanner.line());
        Require(line.form != ledger::Form::kEpoch || ++epochs <= lines, "a line names at most one epoch");
      });
    }
  }
}

}  // namespace memcreep::fuzz
