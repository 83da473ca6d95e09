#include "tools/render/terminal.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "core/ledger/identity.h"

namespace memcreep {

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  using nlohmann::json;
  const std::string valid = json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
  std::string shown;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = [&](size_t ahead) {
      return static_cast<unsigned char>(i + ahead < valid.size() ? valid[i + ahead] : 0);
    };
    const unsigned three = (byte(0) & 0xfU) << 12 | (byte(1) & 0x3fU) << 6 | (byte(2) & 0x3fU);
    if (byte(0) == '\t') {
      shown += ' ';
    } else if (byte(0) < ' ' || byte(0) == 0x7f) {
      absl::StrAppendFormat(&shown, "\\x%02x", byte(0));
    } else if (byte(0) == 0xc2 && byte(1) < 0xa0) {
      absl::StrAppendFormat(&shown, "\\x%02x", byte(1));
      i += 1;
    } else if ((byte(0) & 0xf0) == 0xe0 &&
               ((three >= 0x2028 && three <= 0x202e) || (three >= 0x2066 && three <= 0x2069) || three >= 0xfffe)) {
      // Line separators, the controls that reorder text, and the two characters that XML forbids.
      absl::StrAppendFormat(&shown, "\\u%04x", three);
      i += 2;
    } else {
      shown += valid[i];
    }
  }
  return shown;
}

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return ledger::IsLetter(c) || ledger::IsDigit(c) || std::string_view("/._-+:,=@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + absl::StrReplaceAll(std::string(text), {{"'", "'\\''"}}) + "'";
}

Style StyleFor(int fd) {
  return {isatty(fd) == 1 && ledger::Variable("NO_COLOR").empty() && ledger::Variable("TERM") != "dumb"};
}

}  // namespace memcreep
