#include "tools/completion/scripts.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace memcreep {
namespace {

// @COMMANDS@ and @CASES@ are filled in. A case describes one command: `kinds` says what follows each of its flags.
constexpr const char* kBashTemplate = R"(# Bash completion for memcreep.
_memcreep_offer() {
  case $1 in
    DIR) compopt -o filenames 2>/dev/null; mapfile -t COMPREPLY < <(compgen -d -- "$2") ;;
    FILE) compopt -o filenames 2>/dev/null; mapfile -t COMPREPLY < <(compgen -f -- "$2") ;;
    COMMAND) mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2") ;;
  esac
}

_memcreep() {
  local current=${COMP_WORDS[COMP_CWORD]} positional='' job='' flag='' word at
  local -A kinds=()
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _memcreep_offer '@COMMANDS@ --help --version' "$current"
    return
  fi
  case ${COMP_WORDS[1]} in
@CASES@    *) return ;;
  esac
  for ((at = 2; at < COMP_CWORD; at++)); do
    word=${COMP_WORDS[at]}
    if [[ $flag ]]; then
      [[ $word == = ]] || flag=''
    elif [[ $word == -- && $job ]]; then
      job=begun && ((++at)) && break
    elif [[ $word == -* ]]; then
      [[ ${kinds[$word]-switch} == switch ]] || flag=$word
    elif [[ $job == after_flags ]]; then
      job=begun && break
    fi
  done
  if [[ $job == begun ]] && ((at < COMP_CWORD)); then
    _memcreep_offer FILE "$current"
  elif [[ $flag ]]; then
    _memcreep_offer "${kinds[$flag]}" "${current#=}"
  elif [[ $job != begun && $current == -* ]]; then
    _memcreep_offer "${!kinds[*]}" "$current"
  elif [[ $job == begun || $job == after_flags ]]; then
    _memcreep_offer COMMAND "$current"
  else
    _memcreep_offer "$positional" "$current"
  fi
}
complete -F _memcreep memcreep
)";

constexpr const char* kZshTemplate = R"(#compdef memcreep
_memcreep() {
  if ((CURRENT == 2)); then
    local -a subcommands=(
@COMMANDS@    )
    _describe command subcommands
    compadd -- --help --version
    return
  fi
  shift words
  ((CURRENT--))
  local -a specs
  local job dashes=${words[(i)--]}
  case $words[1] in
@CASES@  esac
  if [[ -n $job ]] && ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
  elif [[ $job == after_flags ]]; then
    _arguments -A '-*' $specs '*:::command:_normal'
  else
    _arguments $specs
  fi
}
if [[ $funcstack[1] == _memcreep ]]; then _memcreep "$@"; else compdef _memcreep memcreep; fi
)";

std::string SingleQuoted(const std::string& text) { return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'"; }

const char* JobWord(const Synopsis& command) {
  return command.job == Synopsis::Job::kAfterFlags    ? "after_flags"
         : command.job == Synopsis::Job::kAfterDashes ? "after_dashes"
                                                      : "''";
}

std::string BashOffer(const Parameter& parameter) {
  const bool is_path = parameter.kind == "FILE" || parameter.kind == "DIR";
  return SingleQuoted(is_path ? parameter.kind : absl::StrJoin(parameter.choices, " "));
}

std::string ZshValue(const Parameter& parameter) {
  if (!parameter.choices.empty()) return ":value:(" + absl::StrJoin(parameter.choices, " ") + ")";
  return ":" + parameter.kind + (parameter.kind == "FILE" ? ":_files" : parameter.kind == "DIR" ? ":_files -/" : ": ");
}

std::string ZshFlag(const std::string& name, const Parameter& flag) {
  const std::string help = "[" + absl::StrReplaceAll(flag.help, {{"\\", "\\\\"}, {"]", "\\]"}, {":", "\\:"}}) + "]";
  if (!flag.takes_value()) return SingleQuoted(name + help);
  // "=" lets the value follow in the same word or the next.
  return SingleQuoted(name + (name.starts_with("--") ? "=" : "") + help + ZshValue(flag));
}

}  // namespace

std::string BashCompletion(std::span<const Synopsis> commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const Synopsis& command : commands) {
    if (command.hidden) continue;
    names.push_back(command.name);
    absl::StrAppend(&cases, "    ", command.name, ")\n      job=", JobWord(command),
                    " positional=", BashOffer(command.positional), "\n      kinds=(");
    for (const Parameter& flag : command.flags) {
      for (const std::string& name : flag.names)
        absl::StrAppend(&cases, "[", name, "]=", flag.takes_value() ? BashOffer(flag) : "switch", " ");
    }
    cases += "[--help]=switch) ;;\n";
  }
  return absl::StrReplaceAll(kBashTemplate, {{"@COMMANDS@", absl::StrJoin(names, " ")}, {"@CASES@", cases}});
}

std::string ZshCompletion(std::span<const Synopsis> commands) {
  std::string names;
  std::string cases;
  for (const Synopsis& command : commands) {
    if (command.hidden) continue;
    absl::StrAppend(&names, "      ", SingleQuoted(command.name + ":" + command.summary), "\n");
    absl::StrAppend(&cases, "    ", command.name, ")\n      job=", JobWord(command), "\n      specs=(\n");
    for (const Parameter& flag : command.flags) {
      for (const std::string& name : flag.names) absl::StrAppend(&cases, "        ", ZshFlag(name, flag), "\n");
    }
    if (command.positional.takes_value())
      absl::StrAppend(&cases, "        ", SingleQuoted("*" + ZshValue(command.positional)), "\n");
    cases += "        '--help[Print the help]') ;;\n";
  }
  return absl::StrReplaceAll(kZshTemplate, {{"@COMMANDS@", names}, {"@CASES@", cases}});
}

}  // namespace memcreep
