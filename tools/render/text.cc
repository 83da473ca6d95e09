#include "tools/render/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/symbolize/code_origin.h"
#include "tools/render/phrases.h"
#include "tools/render/tables.h"

namespace memcreep {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr std::string_view kIndent = "   ";
constexpr size_t kFindingsInSummary = 4;

std::string Headline(const Report& report, Style style) {
  const Verdict verdict = report.diagnosis.verdict;
  const std::string word = absl::AsciiStrToUpper(std::string(Name(verdict)));
  std::string text = StrCat(verdict == Verdict::kGrowing   ? style.Red(word)
                            : verdict == Verdict::kHealthy ? style.Green(word)
                                                           : style.Yellow(word),
                            "  ", VerdictPhrase(report), "\n");
  for (const std::string& sentence : OutlookSentences(report)) text += Printable(sentence) + "\n";
  return text;
}

// The frame that allocated, the site, and the callers that matter: Python's, or in a native stack the named ones.
std::string ShortStack(const Finding& finding, const Report& report, Style style) {
  constexpr size_t kMostFrames = 6;
  constexpr size_t kLongestPlace = 100;
  const std::vector<FrameIndex>& frames = report.stacks[finding.stack].frames;
  const auto site = finding.site ? std::ranges::find(frames, *finding.site) : frames.end();
  if (site == frames.end()) return "";
  std::vector<FrameIndex> shown;
  if (site != frames.begin()) shown.push_back(frames[0]);
  const auto called = std::find_if(std::make_reverse_iterator(site), frames.rend(),
                                   [&](FrameIndex index) { return !IsPythonInterpreter(report.frames[index].module); });
  if (frames.rend() - called > 1) shown.push_back(*called);
  const Frame& blamed = report.frames[*site];
  std::copy_if(site, frames.end(), std::back_inserter(shown), [&](FrameIndex index) {
    return report.frames[index].is_python == blamed.is_python && (report.frames[index].is_own || !blamed.is_own);
  });
  std::string text;
  for (size_t i = 0; i < std::min(shown.size(), kMostFrames); ++i) {
    std::string place = PlacePhrase(report.frames[shown[i]], report);
    if (!report.frames[shown[i]].is_python && place.size() > kLongestPlace)
      place = place.substr(0, kLongestPlace - 3) + "...";
    StrAppend(&text, std::string(kIndent), style.Dim((i == 0 ? "stack: " : "       ") + Printable(place)), "\n");
  }
  return text;
}

std::string Findings(const Report& report, Style style, bool in_full) {
  std::string text;
  const std::vector<Finding>& findings = report.diagnosis.findings;
  for (size_t i = 0; i < findings.size() && (in_full || i < kFindingsInSummary); ++i) {
    const Finding& finding = findings[i];
    StrAppend(&text, "\n", style.Bold(StrCat(i + 1, ". ", AmountPhrase(finding, report.unit()))), "   ",
              CausePhrase(finding),
              finding.is_growing || finding.cause == Cause::kOversubscription ? "" : " (not a leak)", "\n");
    if (finding.site) {
      const Frame& site = report.frames[*finding.site];
      const std::string source(site.has_changed ? "(the file has changed since)"
                                                : absl::StripAsciiWhitespace(std::string(site.source_line())));
      StrAppend(&text, std::string(kIndent), style.Cyan(Printable(PlacePhrase(site, report))),
                source.empty() ? "" : "     ", Printable(source), "\n");
    }
    text += WrapText(Printable(finding.evidence + " " + finding.advice), kIndent);
    if (in_full) text += ShortStack(finding, report, style);
  }
  return text;
}

std::string Notices(const Report& report) {
  std::string text;
  for (const std::string& notice : report.AllNotices()) text += "Note: " + Printable(notice) + "\n";
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

std::string RenderText(const Report& report, Style style) {
  std::string text = Headline(report, style) + Findings(report, style, true);
  for (const Table& table : ReportTables(report)) {
    StrAppend(&text, "\n", style.Bold(table.title), "\n", FormatTable(table.rows, table.alignment),
              WrapText(table.note));
  }
  return text + Notices(report);
}

std::string RenderSummary(const Report& report, Style style) {
  const bool tells_little = report.diagnosis.verdict == Verdict::kInconclusive;
  return StrCat(Headline(report, style), Findings(report, style, false), tells_little ? "" : Notices(report),
                "\nFull report: memcreep report ", Printable(ShellWord(report.recording)), "\n");
}

}  // namespace memcreep
