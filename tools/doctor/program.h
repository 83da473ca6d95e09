// What a program's file says about how well it could be watched. The program is not run.
#pragma once

#include <filesystem>

#include "tools/doctor/remark.h"

namespace memcreep {

// The words of a script's #! line, without `env` and its options. Empty if it has none.
std::vector<std::string> InterpreterOf(const std::filesystem::path& script);

bool IsPython(const std::filesystem::path& program);

// For a program that hands the job to a daemon, a container or another host. Empty for any other.
Remarks ExamineLauncher(const std::filesystem::path& program);

Remarks ExamineBinary(const std::filesystem::path& program);

}  // namespace memcreep
