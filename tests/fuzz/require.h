// The bodies in this directory are run both by libFuzzer and by the seeded property tests.
#pragma once

#include <stdexcept>

namespace memcreep::fuzz {

inline void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace memcreep::fuzz
