#include "core/collect/daemon.h"
#include "core/ledger/election.h"
#include "tools/cli/command.h"

namespace memcreep {
namespace {

// Started by the shim or by `run`, never by hand, so it is left out of --help.
Action DefineCollect(Flags& flags) {
  auto directories = std::make_shared<std::array<std::string, 2>>();
  flags.Hide();
  flags.Text("RECORDING", "DIR", (*directories)[0], "The recording");
  flags.Text("LEDGERS", "DIR", (*directories)[1], "Its ledgers");
  flags.Require("LEDGERS");
  return [directories] {
    RunCollector((*directories)[0], (*directories)[1], ledger::kCollectorLockFd);
    return kExitOk;
  };
}

const Command kCollect(1000, "collect", "Be a job's collector", DefineCollect);

}  // namespace
}  // namespace memcreep
