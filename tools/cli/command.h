// How a file in commands/ adds itself to the command line, and what commands share.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/base/time.h"
#include "tools/completion/synopsis.h"

namespace CLI {
class App;
}

namespace memcreep {

inline constexpr int kExitOk = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInconclusive = 3;

// One command's flags. CLI11 does the work; it is kept behind this because each file that includes it takes twenty
// seconds to compile. A name with no dash is a positional argument. The variables must outlive the parse.
class Flags {
 public:
  Flags(CLI::App& command, Synopsis& synopsis) : command_(command), synopsis_(synopsis) {}

  void Switch(const std::string& name, bool& value, const std::string& help);
  void Text(const std::string& name, const std::string& kind, std::string& value, const std::string& help);
  void Texts(const std::string& name, std::vector<std::string>& values, const std::string& help);
  void Repeated(const std::string& name, const std::string& kind, std::vector<std::string>& values,
                const std::string& help);
  void Choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
              const std::string& help);
  void Count(const std::string& name, std::optional<int64_t>& value, const std::string& help);  // 1 or more.
  void Size(const std::string& name, std::optional<int64_t>& bytes, const std::string& help);   // As in 24GB or 512Mi.
  void Time(const std::string& name, std::optional<Duration>& length,
            const std::string& help);  // As in 90, 10m or 1h30m.

  // A job's command line: all that follows `--`, or unless `needs_dashes`, all from the first word that is no flag.
  void Job(std::vector<std::string>& words, bool needs_dashes);
  std::vector<std::string>* job() const { return job_; }

  void Require(const std::string& name);
  void Footer(const std::string& text);
  void Hide();

 private:
  void Declare(const std::string& name, Parameter parameter);

  CLI::App& command_;
  Synopsis& synopsis_;
  std::vector<std::string>* job_ = nullptr;
};

// Runs a command whose flags have been parsed, and returns the exit status.
using Action = std::function<int()>;

// Define one at namespace scope. `--help` lists commands by `position`.
struct Command {
  Command(int position, const char* name, const char* summary, Action (*define)(Flags& flags)) noexcept;
};

// Parses the command line and runs the command that it names.
int Dispatch(int argc, char** argv);

// Every command, once Dispatch has defined them.
const std::vector<Synopsis>& Synopses();

// Prints the message on stderr, and returns kExitUsage.
int Fail(std::string_view message);
int Fail(const absl::Status& status);

// Writes to the file, or to stdout if `path` is empty or "-". Returns the exit status.
int Emit(std::string_view content, const std::filesystem::path& path);

}  // namespace memcreep
