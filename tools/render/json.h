// The report for programs. docs/json.md lists its keys, which are only ever added to.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/model/report.h"

namespace memcreep {

using Json = nlohmann::ordered_json;

Json ReportToJson(const Report& report);

// ASCII only, with bytes that are not UTF-8 replaced. A negative `indent` gives one line.
std::string DumpJson(const Json& json, int indent = 2);

std::string RenderJson(const Report& report);

}  // namespace memcreep
