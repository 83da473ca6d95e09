#pragma once

#include "preload/engine/session.h"

namespace memcreep::shim {

// Records the mappings that the allocator made before the shim's constructor ran.
void AdoptEarlyMappings(Session& session);

}  // namespace memcreep::shim
