#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/gate/inputs.h"
#include "tools/render/comparison.h"

namespace memcreep {
namespace {

struct DiffOptions {
  std::string before, now;
  std::string format = "text";
  std::string output;
};

int PrintDiff(const DiffOptions& options) {
  absl::StatusOr<Digest> before = OpenDigest(options.before);
  if (!before.ok()) return Fail(before.status());
  absl::StatusOr<Digest> now = OpenDigest(options.now);
  if (!now.ok()) return Fail(now.status());
  const Comparison comparison = Compare(*std::move(before), *std::move(now));
  if (options.format == "json") return Emit(RenderComparisonJson(comparison), options.output);
  if (options.format == "markdown") return Emit(RenderComparisonMarkdown(comparison), options.output);
  return Emit(RenderComparisonText(comparison, options.output.empty() ? StyleFor(STDOUT_FILENO) : Style{}),
              options.output);
}

Action DefineDiff(Flags& flags) {
  auto options = std::make_shared<DiffOptions>();
  flags.Text("OLD", "", options->before, "A recording, or a JSON report");
  flags.Text("NEW", "", options->now, "Likewise");
  flags.Require("OLD");
  flags.Require("NEW");
  flags.Choice("--format", {"text", "json", "markdown"}, options->format, "(default: text)");
  flags.Text("-o,--output", "FILE", options->output, "Write to this file instead of stdout");
  flags.Footer(
      "Examples:\n  memcreep diff runs/before runs/after\n  memcreep diff baseline.json runs/after --format markdown");
  return [options] { return PrintDiff(*options); };
}

const Command kDiff(40, "diff", "Show what changed between two runs, by source line", DefineDiff);

}  // namespace
}  // namespace memcreep
