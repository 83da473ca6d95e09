// What the kernel, the limits and the disk allow, whatever the job is.
#pragma once

#include <filesystem>

#include "tools/doctor/remark.h"

namespace memcreep {

Remarks ExamineMachine();

// `output` is the recording's directory, which need not exist. Nothing is created.
Remark ExamineOutput(const std::filesystem::path& output);

}  // namespace memcreep
