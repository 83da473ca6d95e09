#include <memory>

#include "tools/cli/command.h"
#include "tools/completion/scripts.h"

namespace memcreep {
namespace {

Action DefineCompletion(Flags& flags) {
  auto shell = std::make_shared<std::string>();
  flags.Choice("SHELL", {"bash", "zsh"}, *shell, "The shell to write it for");
  flags.Require("SHELL");
  flags.Footer(
      "Examples:\n  source <(memcreep completion bash)    # in ~/.bashrc\n"
      "  source <(memcreep completion zsh)     # in ~/.zshrc, after compinit");
  return [shell] { return Emit(*shell == "bash" ? BashCompletion(Synopses()) : ZshCompletion(Synopses()), ""); };
}

const Command kCompletion(900, "completion", "Print a script that completes commands and flags", DefineCompletion);

}  // namespace
}  // namespace memcreep
