#include <unistd.h>

#include "tools/command.h"
#include "tools/open_report.h"
#include "tools/render/json.h"
#include "tools/render/markdown.h"
#include "tools/render/text.h"

namespace memcreep {
namespace {

struct ReportOptions {
  std::vector<std::string> directories;
  std::string format = "text";
  std::string output;
  Question question;
};

int PrintReport(const ReportOptions& options) {
  const absl::StatusOr<Report> report =
      OpenReport({options.directories.begin(), options.directories.end()}, options.question);
  if (!report.ok()) return Fail(report.status());
  if (options.format == "json") return Emit(RenderJson(*report), options.output);
  if (options.format == "markdown") return Emit(RenderMarkdown(*report), options.output);
  return Emit(RenderText(*report, options.output.empty() ? StyleFor(STDOUT_FILENO) : Style{}), options.output);
}

Action DefineReport(Flags& flags) {
  auto options = std::make_shared<ReportOptions>();
  flags.Texts("DIR", options->directories,
              "The recording (default: the newest one here). Several are read as the hosts of one job");
  flags.Choice("--format", {"text", "json", "markdown"}, options->format, "(default: text)");
  flags.Text("-o,--output", "FILE", options->output, "Write to this file instead of stdout");
  flags.Size("--limit", options->question.limit_bytes, "Would it fit in this much?");
  flags.Count("--epochs", options->question.epochs, "How much would this many epochs need?");
  flags.Footer("Examples:\n  memcreep report\n  memcreep report runs/baseline --limit 24GB --epochs 273");
  return [options] { return PrintReport(*options); };
}

const Command kReport(20, "report", "Report on a finished, killed or running job", DefineReport);

}  // namespace
}  // namespace memcreep
