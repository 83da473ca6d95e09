// What a call of printf has written, near enough to find its words and whole numbers. The real formatter cannot be
// run a second time: it may allocate, it calls the job's own handlers, and it costs as much again. Pure.
#pragma once

#include <array>
#include <cstdarg>
#include <string_view>

namespace memcreep::shim {

class PrintedText {
 public:
  // The real call must have succeeded with the same arguments.
  PrintedText(const char* format, va_list* arguments) : format_(format), arguments_(arguments) {}

  // Empty at the end. Valid until the next call.
  std::string_view NextPiece();

 private:
  std::string_view Convert();
  int TakeAmount();
  std::string_view Integer(char conversion, bool is_long, char padding);

  std::string_view format_;
  va_list* arguments_;
  std::array<char, 24> digits_{};
};

}  // namespace memcreep::shim
