#pragma once

#include <string>

namespace memcreep {

// A file's name from the job's directory on, or from where packages or Python's own modules are installed.
std::string ShortFileName(const std::string& file, const std::string& directory);

}  // namespace memcreep
