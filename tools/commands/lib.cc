#include "tools/cli/command.h"
#include "tools/launch/installation.h"

namespace memcreep {
namespace {

Action DefineLib(Flags& flags) {
  flags.Footer(
      "Example:\n  LD_PRELOAD=$(memcreep lib) python train.py && memcreep report\n\n"
      "Options are then variables: MEMCREEP_OUTPUT, MEMCREEP_SAMPLE_BYTES, MEMCREEP_EPOCH_WORD, MEMCREEP_HOLDERS.");
  return [] {
    const absl::StatusOr<std::filesystem::path> shim = ShimPath();
    return shim.ok() ? Emit(shim->string() + "\n", "") : Fail(shim.status());
  };
}

const Command kLib(70, "lib", "Print the library's path, for LD_PRELOAD", DefineLib);

}  // namespace
}  // namespace memcreep
