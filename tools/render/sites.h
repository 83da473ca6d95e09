// The top sites of a period, for `report --sites`.
#pragma once

#include "core/views/top_sites.h"
#include "tools/render/terminal.h"

namespace memcreep {

// Its site, else its file, else that it has no stack. The result holds the job's text, unescaped.
std::string LotPhrase(const Lot& lot, const Report& report);

struct SiteListing {
  Period period;
  TopSites top;
  bool with_stacks = false;
};

std::string RenderSitesText(const Report& report, const SiteListing& listing, Style style);
std::string RenderSitesMarkdown(const Report& report, const SiteListing& listing);
std::string RenderSitesJson(const Report& report, const SiteListing& listing);

}  // namespace memcreep
