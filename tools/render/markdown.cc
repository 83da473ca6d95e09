#include "tools/render/markdown.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tools/render/phrases.h"
#include "tools/render/terminal.h"

namespace memcreep {

using absl::StrAppend;

std::string MarkdownText(std::string_view text) {
  std::string escaped;
  const std::string printable = Printable(text);
  for (size_t i = 0; i < printable.size(); ++i) {
    const char c = printable[i];
    const bool within_word = i > 0 && absl::ascii_isalnum(printable[i - 1]) && absl::ascii_isalnum(printable[i + 1]);
    if (c == '<' || c == '>' || c == '&') {
      escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    } else if (c == '@' || c == '#' || printable.compare(i, 3, "://") == 0 || (c == '.' && escaped.ends_with("www"))) {
      // Mentions and bare links are found after escapes are undone, so only an invisible character breaks them.
      StrAppend(&escaped, "\\", std::string(1, c), "&#8203;");
    } else if (std::string_view("\\`*[]|~$!").find(c) != std::string_view::npos || (c == '_' && !within_word)) {
      StrAppend(&escaped, "\\", std::string(1, c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string MarkdownTable(const Table& table) {
  std::string text;
  for (const Row& row : table.rows) {
    for (size_t i = 0; i < table.alignment.size(); ++i)
      StrAppend(&text, "| ", i < row.size() ? MarkdownText(row[i]) : "", " ");
    text += "|\n";
    if (&row != table.rows.data()) continue;
    for (const char side : table.alignment) text += side == 'r' ? "|--:" : "|:--";
    text += "|\n";
  }
  return table.note.empty() ? text : absl::StrCat(text, "\n", MarkdownText(table.note), "\n");
}

std::string RenderMarkdown(const Report& report) {
  std::string text = absl::StrCat("## memcreep: ", std::string(Name(report.diagnosis.verdict)),
                                  "\n\nMemory: ", MarkdownText(VerdictPhrase(report)), ".\n");
  for (const std::string& sentence : OutlookSentences(report)) StrAppend(&text, "\n", MarkdownText(sentence), "\n");
  int number = 0;
  for (const Finding& finding : report.diagnosis.findings) {
    StrAppend(&text, "\n### ", ++number, ". ", AmountPhrase(finding), ": ", CausePhrase(finding), "\n\n");
    if (finding.site) {
      const Frame& site = report.frames[*finding.site];
      StrAppend(&text, "At ", MarkdownText(PlacePhrase(site, report)), "\n\n");
      const std::string source(absl::StripAsciiWhitespace(std::string(site.source_line())));
      // An indented block has no fence that the line could close.
      if (!source.empty()) StrAppend(&text, "    ", Printable(source), "\n\n");
    }
    StrAppend(&text, MarkdownText(finding.evidence + " " + finding.advice), "\n");
  }
  for (const Table& table : ReportTables(report)) StrAppend(&text, "\n### ", table.title, "\n\n", MarkdownTable(table));
  if (!report.notices.empty()) text += "\n### Notices\n\n";
  for (const std::string& notice : report.notices) StrAppend(&text, "- ", MarkdownText(notice), "\n");
  return text;
}

}  // namespace memcreep
