// Tells the user's own code from what they installed, by its path alone.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "core/ledger/text.h"

namespace memcreep {

inline bool IsInstalledCode(std::string_view path) {
  // "<string>" is `python -c`, but also what dataclasses and the like generate, so it is nobody's line.
  if (path.empty() || (path.starts_with('<') && path != "<stdin>" && !path.starts_with("<ipython-input"))) return true;
  constexpr std::array<std::string_view, 8> kInside = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                                       "/lib64/python3",  "/include/c++/",   "/lib/gcc/",
                                                       "/conda-bld/",     "/sysdeps/"};
  constexpr std::array<std::string_view, 6> kUnder = {"/usr/include/",   "/usr/lib/", "/usr/lib64/",
                                                      "/usr/local/lib/", "/lib/",     "/lib64/"};
  return std::ranges::any_of(kInside, [&](auto part) { return path.find(part) != std::string_view::npos; }) ||
         std::ranges::any_of(kUnder, [&](auto prefix) { return path.starts_with(prefix); });
}

inline bool IsPythonInterpreter(std::string_view module) {
  const std::string_view name = ledger::BaseName(module);
  return name.starts_with("python") || name.starts_with("libpython");
}

}  // namespace memcreep
