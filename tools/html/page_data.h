// What the page's scripts are given. page/model.js reads it, and nothing else does.
#pragma once

#include "core/model/report.h"

namespace memcreep {

// JSON of at most about 4 MB, however long and wide the job was. The job's text in it is printable.
std::string PageData(const Report& report);

}  // namespace memcreep
