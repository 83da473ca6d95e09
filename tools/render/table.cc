#include "tools/render/table.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace memcreep {
namespace {

// Like all that memcreep prints, the text is UTF-8, and containers seldom have a locale that says so.
size_t CountColumns(std::string_view text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(kUtf8);
  std::wstring wide(text.size() + 1, L'\0');
  std::mbstowcs(wide.data(), std::string(text).c_str(), text.size());
  size_t columns = 0;
  for (const wchar_t character : wide) columns += std::abs(wcwidth(character));
  uselocale(previous);
  return columns;
}

}  // namespace

std::string FormatTable(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CountColumns(row[i]));
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - CountColumns(row[i]), ' ');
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
    const size_t columns = CountColumns({word.data(), word.size()});
    if (column > 0 && column + 1 + columns > width) {
      wrapped += '\n';
      column = 0;
    }
    const std::string_view before = column == 0 ? indent : " ";
    wrapped.append(before).append(word.data(), word.size());
    column += before.size() + columns;
  }
  return column == 0 ? wrapped : wrapped + "\n";
}

}  // namespace memcreep
