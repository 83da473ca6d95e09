#pragma once

namespace memcreep::shim {

// Looks up the next definition of every form of operator new and delete. Call where dlsym is safe.
void ResolveOperators();

}  // namespace memcreep::shim
