// What `memcreep list` prints.
#pragma once

#include "absl/status/statusor.h"
#include "core/model/report.h"
#include "tools/render/table.h"
#include "tools/render/terminal.h"

namespace memcreep {

Row ListingRow(const std::string& recording, const absl::StatusOr<Report>& report);
std::string RenderListing(std::vector<Row> rows);

}  // namespace memcreep
