#pragma once

#include "core/model/balance.h"

namespace memcreep {

// What findings are told apart by: stacks that share a site are one.
struct SiteKey {
  Role role = Role::kMain;
  std::optional<FrameIndex> site;
  uint32_t path = 0;

  auto operator<=>(const SiteKey&) const = default;
};

}  // namespace memcreep
