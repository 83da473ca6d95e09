// What a command accepts, as its own definition declared it. Completion scripts are written from this.
#pragma once

#include <string>
#include <vector>

namespace memcreep {

struct Parameter {
  std::vector<std::string> names;  // As typed, with dashes. None for a positional argument.
  std::string kind;                // FILE, DIR, SIZE and so on. Empty for a switch or a choice.
  std::vector<std::string> choices;
  std::string help;

  bool takes_value() const { return !kind.empty() || !choices.empty(); }
};

struct Synopsis {
  enum class Job { kNone, kAfterFlags, kAfterDashes };

  std::string name;
  std::string summary;
  std::vector<Parameter> flags;
  Parameter positional;  // Stands for all of them.
  Job job = Job::kNone;
  bool hidden = false;
};

}  // namespace memcreep
