// What the shim does when a process forks, unloads a module, or ends.
#pragma once

namespace memcreep::shim {

// Call once, after the first session is open.
void InstallProcessHandlers();

}  // namespace memcreep::shim
