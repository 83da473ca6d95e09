#include "preload/epochs/printed_text.h"

#include "preload/epochs/words.h"

namespace memcreep::shim {
namespace {

// A longer string is data.
constexpr size_t kLongestString = 4096;

}  // namespace

std::string_view PrintedText::NextPiece() {
  while (format_.starts_with('%')) {
    if (const std::string_view converted = Convert(); !converted.empty()) return converted;
  }
  const std::string_view literal = ledger::Head(format_, format_.find('%'));
  format_.remove_prefix(literal.size());
  return literal;
}

// NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the caller has started the list.

// A width or a precision.
int PrintedText::TakeAmount() {
  if (!format_.starts_with('*')) return static_cast<int>(std::min<int64_t>(TakeNumber(format_).value_or(0), INT32_MAX));
  format_.remove_prefix(1);
  return format_.empty() || ledger::IsDigit(format_[0]) ? 0 : va_arg(*arguments_, int);
}

std::string_view PrintedText::Convert() {
  const std::string_view whole = ledger::After(format_, 1);
  format_ = Skip(whole, "-+ #0'I");
  const std::string_view flags = ledger::Head(whole, whole.size() - format_.size());
  const bool is_padded = TakeAmount() != 0 && flags.find('0') == std::string_view::npos;
  int precision = -1;
  if (format_.starts_with('.')) {
    format_.remove_prefix(1);
    precision = TakeAmount();
  }
  const std::string_view length = ledger::Head(format_, format_.find_first_not_of("hlLqjzZt"));
  const char conversion = length.size() < format_.size() ? format_[length.size()] : '\0';
  format_ = ledger::After(format_, length.size() + 1);
  const bool is_long = !length.empty() && length[0] != 'h';
  const auto is_one_of = [&](std::string_view set) { return set.find(conversion) != std::string_view::npos; };

  if (is_one_of("diuxXo")) return Integer(conversion, is_long, !is_padded ? '\0' : flags.starts_with('-') ? '>' : '<');
  if (is_one_of("fFeEgGaA")) {
    // Its digits would take floating-point arithmetic, whose flags are the job's.
    if (length == "L" || length == "ll" || length == "q") {
      static_cast<void>(va_arg(*arguments_, long double));
      return "?";
    }
    static_cast<void>(va_arg(*arguments_, double));
    return "?";
  }
  if (conversion == 'c') {
    digits_[0] = static_cast<char>(va_arg(*arguments_, int));
    return {digits_.data(), 1};
  }
  if (is_one_of("spn")) {
    const char* text = va_arg(*arguments_, const char*);
    if (conversion != 's' || is_long || text == nullptr) return "?";
    return {text, strnlen(text, std::min(static_cast<size_t>(precision), kLongestString))};
  }
  if (is_one_of("%m")) return conversion == '%' ? "%" : "?";
  // After a numbered argument or the job's own conversion, the types of the rest are not known.
  format_ = {};
  return "\n";
}

// Padding becomes one space, on the side that `padding` points to.
std::string_view PrintedText::Integer(char conversion, bool is_long, char padding) {
  const bool is_signed = conversion == 'd' || conversion == 'i';
  int64_t value = is_long ? va_arg(*arguments_, int64_t) : va_arg(*arguments_, int);
  if (!is_signed && conversion != 'u') return "?";
  if (!is_signed && !is_long) value = static_cast<uint32_t>(value);
  char* end = digits_.data();
  if (padding == '<') *end++ = ' ';
  end = std::to_chars(end, &digits_.back(), value).ptr;
  if (padding == '>') *end++ = ' ';
  return {digits_.data(), end};
}

// NOLINTEND(clang-analyzer-valist.Uninitialized)

}  // namespace memcreep::shim
