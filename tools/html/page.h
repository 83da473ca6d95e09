// The report as one page that needs no network and no server.
#pragma once

#include "core/model/report.h"

namespace memcreep {

std::string RenderHtml(const Report& report);

// page/page.html with its style, its scripts and the chart library in place. embed.cmake defines it.
std::string_view PageTemplate();

}  // namespace memcreep
