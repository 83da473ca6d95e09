#include "core/model/places.h"

#include <string_view>

namespace memcreep {

std::string ShortFileName(const std::string& file, const std::string& directory) {
  for (const std::string_view home : {"-packages/", "/lib/python3", "/lib64/python3"}) {
    const size_t at = file.rfind(home);
    if (at != std::string::npos) return file.substr(file.find('/', at + home.size() - 1) + 1);
  }
  return !directory.empty() && file.starts_with(directory + "/") ? file.substr(directory.size() + 1) : file;
}

}  // namespace memcreep
