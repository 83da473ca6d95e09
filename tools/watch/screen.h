// The whole terminal, through ncurses. It is put back as it was when the Screen ends.
// SIGINT and SIGTERM ask to quit, and take effect then.
#pragma once

#include <memory>

#include "tools/watch/view.h"

struct screen;

namespace memcreep {

class Screen {
 public:
  enum class Event : uint8_t { kNone, kResized, kQuit };

  // Null unless stdout is a terminal of a kind that can move its cursor.
  static std::unique_ptr<Screen> Open();

  explicit Screen(screen* terminal) : terminal_(terminal) {}
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  void Show(const Report& report);

  // Does not wait.
  Event NextEvent();

 private:
  screen* terminal_;
};

}  // namespace memcreep
