#include "tools/cli/command.h"

#include <fcntl.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/system.h"
#include "core/ledger/size.h"
#include "core/model/units.h"
#include "tools/render/terminal.h"

namespace memcreep {
namespace {

struct Definition {
  const char* name;
  const char* summary;
  Action (*define)(Flags&);
};

std::multimap<int, Definition>& Definitions() {
  static std::multimap<int, Definition> definitions;
  return definitions;
}

std::vector<Synopsis> synopses;

// The parser does not know of a job's words, so its usage line would leave them out.
class JobUsage : public CLI::Formatter {
 public:
  explicit JobUsage(bool needs_dashes) : words_(needs_dashes ? " [-- COMMAND...]\n" : " [--] COMMAND...\n") {}

  std::string make_usage(const CLI::App* app, std::string name) const override {
    const std::string usage = Formatter::make_usage(app, std::move(name));
    return usage.substr(0, usage.find_last_not_of('\n') + 1) + words_;
  }

 private:
  const char* words_;
};

int FailUsage(const CLI::App& app, const CLI::ParseError& error, const std::string& first_word) {
  if (!app.get_subcommands().empty())
    return Fail(std::string(error.what()) + ". See `memcreep " + app.get_subcommands()[0]->get_name() + " --help`.");
  if (first_word.starts_with('-')) return Fail(std::string(error.what()) + ". See `memcreep --help`.");
  return Fail("'" + first_word +
              "' is not one of the commands in `memcreep --help`. To watch a job, use `memcreep run -- COMMAND`.");
}

}  // namespace

const std::vector<Synopsis>& Synopses() { return synopses; }

Command::Command(int position, const char* name, const char* summary, Action (*define)(Flags&)) noexcept {
  Definitions().emplace(position, Definition{name, summary, define});
}

void Flags::Declare(const std::string& name, Parameter parameter) {
  if (name.starts_with('-')) {
    parameter.names = absl::StrSplit(name, ',');
    synopsis_.flags.push_back(std::move(parameter));
  } else {
    synopsis_.positional = std::move(parameter);
  }
}

void Flags::Switch(const std::string& name, bool& value, const std::string& help) {
  command_.add_flag(name, value, help);
  Declare(name, {.help = help});
}

void Flags::Text(const std::string& name, const std::string& kind, std::string& value, const std::string& help) {
  command_.add_option(name, value, help)->type_name(kind);
  Declare(name, {.kind = kind, .help = help});
}

void Flags::Texts(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  command_.add_option(name, values, help)->type_name("");
  Declare(name, {.kind = name.starts_with('-') ? "TEXT" : name, .help = help});
}

void Flags::Repeated(const std::string& name, const std::string& kind, std::vector<std::string>& values,
                     const std::string& help) {
  command_.add_option(name, values, help)->type_name(kind)->allow_extra_args(false);
  Declare(name, {.kind = kind, .help = help});
}

void Flags::Choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
                   const std::string& help) {
  command_.add_option(name, value, help)->type_name("")->check(CLI::IsMember(choices));
  Declare(name, {.choices = choices, .help = help});
}

void Flags::Count(const std::string& name, std::optional<int64_t>& value, const std::string& help) {
  const auto parse = [&value, name](const std::string& text) {
    int count = 0;
    if (!absl::SimpleAtoi(text, &count) || count < 1)
      throw CLI::ValidationError(name, "'" + Printable(text) + "' is not a whole number from 1 up");
    value = count;
  };
  command_.add_option_function<std::string>(name, parse, help)->type_name("N");
  Declare(name, {.kind = "N", .help = help});
}

void Flags::Size(const std::string& name, std::optional<int64_t>& bytes, const std::string& help) {
  const auto parse = [&bytes, name](const std::string& text) {
    const std::optional<uint64_t> size = ledger::ParseSize(text);
    if (!size || *size == 0)
      throw CLI::ValidationError(name, "'" + Printable(text) + "' is not a size such as 512MiB, 24GB or 1.5G");
    bytes = *size;
  };
  command_.add_option_function<std::string>(name, parse, help)->type_name("SIZE");
  Declare(name, {.kind = "SIZE", .help = help});
}

void Flags::Time(const std::string& name, std::optional<Duration>& length, const std::string& help) {
  const auto parse = [&length, name](const std::string& text) {
    length = ParseTime(text);
    if (!length) throw CLI::ValidationError(name, "'" + Printable(text) + "' is not a time such as 90s, 10m or 2h");
  };
  command_.add_option_function<std::string>(name, parse, help)->type_name("TIME");
  Declare(name, {.kind = "TIME", .help = help});
}

void Flags::Require(const std::string& name) { command_.get_option(name)->required(); }
void Flags::Job(std::vector<std::string>& words, bool needs_dashes) {
  job_ = &words;
  synopsis_.job = needs_dashes ? Synopsis::Job::kAfterDashes : Synopsis::Job::kAfterFlags;
  command_.formatter(std::make_shared<JobUsage>(needs_dashes));
  if (!needs_dashes) command_.prefix_command();
}
void Flags::Footer(const std::string& text) { command_.footer(text); }
void Flags::Hide() {
  command_.group("");
  synopsis_.hidden = true;
}

int Dispatch(int argc, char** argv) {
  CLI::App app("Finds the line that makes a training job's memory grow.", "memcreep");
  app.set_version_flag("--version", "memcreep " MEMCREEP_VERSION);
  app.footer(
      "Examples:\n  memcreep run -- python train.py\n  memcreep report --limit 24GB --epochs 100\n\nEach command has "
      "its own --help.");
  app.require_subcommand(0, 1);
  std::vector<std::tuple<CLI::App*, Action, std::vector<std::string>*>> actions;
  for (const auto& [position, definition] : Definitions()) {
    CLI::App* command = app.add_subcommand(definition.name, definition.summary);
    Flags flags(*command, synopses.emplace_back(Synopsis{definition.name, definition.summary}));
    Action action = definition.define(flags);
    actions.emplace_back(command, std::move(action), flags.job());
  }
  // The job's words are kept from the parser, which would take "[1,2]" for a list and "--" for its own.
  const auto named = std::ranges::find_if(
      actions, [&](const auto& entry) { return argc > 1 && std::get<0>(entry)->check_name(argv[1]); });
  std::vector<std::string>* job = named != actions.end() ? std::get<2>(*named) : nullptr;
  char** end = argv + argc;
  char** dashes = job != nullptr ? std::find(argv, end, std::string_view("--")) : end;
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
    if (job != nullptr) {
      *job = std::get<0>(*named)->remaining();
      if (!job->empty() && job->front().starts_with('-')) throw CLI::ExtrasError({job->front()});
      job->insert(job->end(), job->empty() && dashes != end ? dashes + 1 : dashes, end);
    }
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return FailUsage(app, error, argv[1]);
  }
  for (const auto& [command, action, words] : actions) {
    if (command->parsed()) return action();
  }
  std::cerr << app.help();
  return kExitUsage;
}

int Fail(std::string_view message) {
  std::cerr << "memcreep: " << Printable(message) << "\n";
  return kExitUsage;
}

int Fail(const absl::Status& status) { return Fail(std::string(status.message())); }

int Emit(std::string_view content, const std::filesystem::path& path) {
  if (path.empty() || path == "-")
    return WriteAll(STDOUT_FILENO, content) ? kExitOk : Fail(ErrnoError("cannot write to stdout"));
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  return file && WriteAll(file.get(), content) ? kExitOk : Fail(ErrnoError("cannot write " + path.string()));
}

}  // namespace memcreep
