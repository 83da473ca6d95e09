#include "tools/render/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace memcreep {
namespace {

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string FormatTable(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CountCharacters(row[i]));
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - CountCharacters(row[i]), ' ');
      line += (alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "   ";
    }
    absl::StripTrailingAsciiWhitespace(&line);
    table += line + "\n";
  }
  return table;
}

std::string WrapText(std::string_view text, std::string_view indent, size_t width) {
  std::string wrapped;
  size_t column = 0;
  for (const auto word : absl::StrSplit(std::string(text), ' ', absl::SkipEmpty())) {
    if (column > 0 && column + 1 + word.size() > width) {
      wrapped += '\n';
      column = 0;
    }
    const std::string_view before = column == 0 ? indent : " ";
    wrapped.append(before).append(word.data(), word.size());
    column += before.size() + word.size();
  }
  return column == 0 ? wrapped : wrapped + "\n";
}

}  // namespace memcreep
