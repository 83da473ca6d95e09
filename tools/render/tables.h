// The report's tables as rows of words, a heading first, for the text and Markdown formats. Cells are printable.
#pragma once

#include "core/model/report.h"
#include "tools/render/table.h"

namespace memcreep {

struct Table {
  std::string title;
  std::string alignment;
  std::vector<Row> rows;
  std::string note;
};

// Those that have something to show, in reading order.
std::vector<Table> ReportTables(const Report& report);

}  // namespace memcreep
