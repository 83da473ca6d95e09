#include "tools/html/page.h"

#include "absl/strings/str_replace.h"
#include "tools/html/page_data.h"
#include "tools/render/text.h"

namespace memcreep {

std::string RenderHtml(const Report& report) {
  // Without "<", nothing in a script element can end it. Without "&" either, nothing in other elements is markup.
  const std::string data = absl::StrReplaceAll(PageData(report), {{"<", "\\u003c"}});
  const std::string summary = absl::StrReplaceAll(RenderSummary(report, {}), {{"<", "&lt;"}, {"&", "&amp;"}});
  return absl::StrReplaceAll(std::string(PageTemplate()), {{"%DATA%", data}, {"%SUMMARY%", summary}});
}

}  // namespace memcreep
