// Columns of text, aligned for a terminal.
#pragma once

#include <string>
#include <vector>

namespace memcreep {

using Row = std::vector<std::string>;

// `alignment` has an 'l' or an 'r' for each column. Cells must be printable already.
std::string FormatTable(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent = "");

// Breaks at spaces, and starts each line with `indent`.
std::string WrapText(std::string_view text, std::string_view indent = "", size_t width = 110);

}  // namespace memcreep
