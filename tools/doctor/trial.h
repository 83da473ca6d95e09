// What the recording of a tiny trial job shows about this install, and about a Python.
#pragma once

#include "core/recording/recording.h"
#include "tools/doctor/remark.h"

namespace memcreep {

// For `python -c`. It ends without freeing, so that its block's stack is in the recording.
inline constexpr const char* kPythonTrial = "import posix; kept = b'x' * (64 << 20); posix._exit(0)";

// `python` names the interpreter that ran kPythonTrial, or is empty if the trial was some other program.
Remarks ExamineTrial(const Recording& trial, const std::string& python);

}  // namespace memcreep
