// Colour, and making the job's text safe to show.
#pragma once

#include <string>
#include <string_view>

namespace memcreep {

// Valid UTF-8 on one line, with nothing that a terminal would obey. Control characters are shown as escapes.
std::string Printable(std::string_view text);

// Quoted where a shell would need it, for a command that is meant to be pasted.
std::string ShellWord(std::string_view text);

struct Style {
  bool colour = false;

  std::string Bold(const std::string& text) const { return Wrap("1", text); }
  std::string Dim(const std::string& text) const { return Wrap("2", text); }
  std::string Red(const std::string& text) const { return Wrap("1;31", text); }
  std::string Green(const std::string& text) const { return Wrap("1;32", text); }
  std::string Yellow(const std::string& text) const { return Wrap("1;33", text); }
  std::string Cyan(const std::string& text) const { return Wrap("36", text); }

 private:
  std::string Wrap(const std::string& code, const std::string& text) const {
    return colour ? "\x1b[" + code + "m" + text + "\x1b[0m" : text;
  }
};

// Colour only on a terminal, and not under NO_COLOR.
Style StyleFor(int fd);

}  // namespace memcreep
