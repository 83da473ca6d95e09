#include "tools/render/sites.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/model/units.h"
#include "tools/render/json.h"
#include "tools/render/markdown.h"
#include "tools/render/phrases.h"

namespace memcreep {
namespace {

using absl::StrAppend;
using absl::StrCat;

Table SitesTable(const Report& report, const SiteListing& listing) {
  const auto& [from, to, is_range] = listing.period;
  Table table{is_range ? StrCat("Growth from ", from.name, " to ", to.name)
                       : StrCat("Held at ", to.name, ", and the change since ", from.name),
              "rrlll",
              {{"held", "change", "account", "role", "allocated at"}}};
  const auto amounts = [](int64_t bytes, int64_t change) {
    return Row{BytesPhrase(bytes), FormatSignedBytes(static_cast<double>(change))};
  };
  for (const auto& [lot, bytes, change] : listing.top.sites) {
    Row& row = table.rows.emplace_back(amounts(bytes, change));
    row.insert(row.end(),
               {std::string(Name(lot.account)), std::string(Name(lot.role)), Printable(LotPhrase(lot, report))});
  }
  table.rows.emplace_back(amounts(listing.top.others.bytes, listing.top.others.change)).emplace_back("all others");
  table.rows.emplace_back(amounts(to.total(), to.total() - from.total())).emplace_back("total");
  return table;
}

// Innermost first, with the site marked.
std::string FullStack(const Report& report, const Stack& stack, Style style) {
  std::string text;
  for (const FrameIndex index : stack.frames) {
    const std::string place = Printable(PlacePhrase(report.frames[index], report));
    StrAppend(&text, index == stack.site ? "    > " + style.Cyan(place) : "      " + style.Dim(place), "\n");
  }
  return text;
}

Json ListedFrame(const Frame& frame) {
  return {{"file", frame.file.empty() ? Json() : Json(frame.file)},
          {"line", frame.line == 0 ? Json() : Json(frame.line)},
          {"function", frame.function}};
}

}  // namespace

std::string LotPhrase(const Lot& lot, const Report& report) {
  if (const std::optional<FrameIndex> site = report.stacks[lot.stack].site)
    return PlacePhrase(report.frames[*site], report);
  return lot.path != 0 ? report.paths[lot.path] : "(no line)";
}

std::string RenderSitesText(const Report& report, const SiteListing& listing, Style style) {
  const Table table = SitesTable(report, listing);
  std::string text = style.Bold(table.title) + "\n";
  const std::vector<std::string> lines = absl::StrSplit(FormatTable(table.rows, table.alignment), '\n');
  for (size_t row = 0; row < table.rows.size(); ++row) {
    StrAppend(&text, lines[row], "\n");
    if (listing.with_stacks && row > 0 && row <= listing.top.sites.size())
      text += FullStack(report, report.stacks[listing.top.sites[row - 1].lot.stack], style);
  }
  return text;
}

std::string RenderSitesMarkdown(const Report& report, const SiteListing& listing) {
  const Table table = SitesTable(report, listing);
  std::string text = StrCat("### ", table.title, "\n\n", MarkdownTable(table));
  for (const SiteChange& site : listing.top.sites) {
    if (!listing.with_stacks || site.lot.stack == 0) continue;
    // The stack's indent makes it a block of code.
    StrAppend(&text, "\nAt ", MarkdownText(LotPhrase(site.lot, report)), "\n\n",
              FullStack(report, report.stacks[site.lot.stack], {}));
  }
  return text;
}

std::string RenderSitesJson(const Report& report, const SiteListing& listing) {
  Json sites = Json::array();
  for (const auto& [lot, bytes, change] : listing.top.sites) {
    const Stack& stack = report.stacks[lot.stack];
    Json site = {{"bytes", bytes},
                 {"change", change},
                 {"account", Name(lot.account)},
                 {"role", Name(lot.role)},
                 {"site", stack.site ? ListedFrame(report.frames[*stack.site]) : Json()},
                 {"path", lot.path != 0 ? Json(report.paths[lot.path]) : Json()}};
    if (listing.with_stacks) {
      site["stack"] = Json::array();
      for (const FrameIndex index : stack.frames) site["stack"].push_back(ListedFrame(report.frames[index]));
    }
    sites.push_back(std::move(site));
  }
  const auto end = [](const Checkpoint& at) { return Json{{"name", at.name}, {"total", at.total()}}; };
  return DumpJson({{"from", end(listing.period.from)},
                   {"to", end(listing.period.to)},
                   {"sites", sites},
                   {"others", {{"bytes", listing.top.others.bytes}, {"change", listing.top.others.change}}}}) +
         "\n";
}

}  // namespace memcreep
