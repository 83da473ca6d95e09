// What people type or keep in their repository.
#pragma once

#include <fnmatch.h>

#include "core/gate/judge.h"
#include "core/gate/suppressions.h"
#include "core/ledger/size.h"
#include "tests/fuzz/require.h"
#include "tools/gate/inputs.h"
#include "tools/render/comparison.h"

namespace memcreep::fuzz {

inline void FuzzSize(std::string_view text) {
  const std::optional<uint64_t> size = ledger::ParseSize(text);
  const std::optional<GrowthLimit> limit = ParseGrowthLimit(std::string(text) + "/h");
  Require(size.has_value() == limit.has_value(), "a size, and nothing else, makes a limit per hour");
  if (!size) return;
  Require(*size <= uint64_t{1} << 62 && static_cast<uint64_t>(limit->bytes) == *size, "a size is in range");
  Require(ledger::ParseSize(std::to_string(*size)) == size, "a size reads back from its digits");
}

// libc's glob matcher is the reference for ours.
inline bool GlobMatches(std::string_view pattern, const std::string& text) {
  const bool at_start = pattern.starts_with('^');
  pattern.remove_prefix(at_start ? 1 : 0);
  const bool at_end = pattern.ends_with('$');
  pattern.remove_suffix(at_end ? 1 : 0);
  std::string glob = at_start ? "" : "*";
  for (const char c : pattern) glob += c == '*' ? std::string("*") : std::string{'\\', c};
  return fnmatch((glob + (at_end ? "" : "*")).c_str(), text.c_str(), 0) == 0;
}

inline void FuzzSuppressions(std::string_view text) {
  const absl::StatusOr<std::vector<std::string>> patterns = ParseSuppressions(text);
  if (!patterns.ok()) return Require(!patterns.status().message().empty(), "a refusal says why");
  std::string saved_on_windows = "\xef\xbb\xbf";
  for (const std::string& pattern : *patterns) saved_on_windows += "leak:" + pattern + " \t\r\n\r\n";
  Require(ParseSuppressions(saved_on_windows) == patterns, "line ends and spaces change nothing");
  for (size_t i = 1; i < patterns->size(); ++i) {
    const std::string& pattern = (*patterns)[i - 1];
    Require(PatternMatches(pattern, (*patterns)[i]) == GlobMatches(pattern, (*patterns)[i]),
            "patterns match as globs do");
  }
}

inline void FuzzBaseline(std::string_view text) {
  const absl::StatusOr<Digest> digest = ParseDigest(text);
  if (!digest.ok()) return Require(!digest.status().message().empty(), "a refusal says why");
  const Comparison comparison = Compare(*digest, *digest);
  Require(comparison.peak == Change::kSame && comparison.growth == Change::kSame, "a run is the same as itself");
  RenderComparisonMarkdown(comparison);
  RenderComparisonJson(comparison);
}

}  // namespace memcreep::fuzz
