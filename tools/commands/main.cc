#include "tools/cli/command.h"

// Tells the shim to leave this program alone when LD_PRELOAD is exported.
extern "C" [[gnu::visibility("default"), gnu::used]] const int memcreep_is_the_command = 1;

int main(int argc, char** argv) try { return memcreep::Dispatch(argc, argv); } catch (const std::exception& error) {
  return memcreep::Fail(error.what());
}
