#include "tools/watch/screen.h"

#include <unistd.h>

#include <clocale>
#include <csignal>

// Its macros have names such as `move` and `erase`.
#define NCURSES_NOMACROS
#include <curses.h>

namespace memcreep {
namespace {

constexpr std::array<std::pair<Tone, short>, 4> kToneColours = {
    {{Tone::kBad, COLOR_RED}, {Tone::kGood, COLOR_GREEN}, {Tone::kUnsure, COLOR_YELLOW}, {Tone::kAccent, COLOR_CYAN}}};

volatile std::sig_atomic_t stopping_signal = 0;

int AttributesOf(Tone tone) {
  if (tone == Tone::kDim) return A_DIM;
  const bool is_bold = tone != Tone::kPlain && tone != Tone::kAccent;
  return static_cast<int>((is_bold ? A_BOLD : A_NORMAL) |
                          (tone >= Tone::kBad ? COLOR_PAIR(static_cast<int>(tone)) : 0));
}

}  // namespace

std::unique_ptr<Screen> Screen::Open() {
  if (isatty(STDOUT_FILENO) != 1) return nullptr;
  // Like all that memcreep prints, the view is UTF-8, and containers seldom have a locale that says so.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  // The wheel's ncurses does not know where a system keeps these.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0);
  SCREEN* terminal = newterm(nullptr, stdout, stdin);
  if (terminal == nullptr) return nullptr;
  auto opened = std::make_unique<Screen>(terminal);
  if (tigetstr("cup") == nullptr) return nullptr;
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int received) { stopping_signal = received; });
  cbreak();
  noecho();
  nodelay(stdscr, true);
  keypad(stdscr, true);
  curs_set(0);
  const char* no_colour = getenv("NO_COLOR");
  if ((no_colour == nullptr || *no_colour == '\0') && start_color() == OK && use_default_colors() == OK) {
    for (const auto& [tone, colour] : kToneColours) init_pair(static_cast<short>(tone), colour, -1);
  }
  return opened;
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  if (stopping_signal != 0) raise(stopping_signal);
}

void Screen::Show(const Report& report) {
  const std::vector<ViewLine> lines = LayOutView(report, COLS, LINES);
  for (size_t row = 0; move(static_cast<int>(row), 0) == OK; ++row) {
    // This also erases what wrapped from a line that was too long.
    clrtobot();
    if (row == lines.size()) break;
    for (const ViewSpan& span : lines[row]) {
      attrset(AttributesOf(span.tone));
      if (addstr(span.text.c_str()) != OK) break;
    }
  }
  refresh();
}

Screen::Event Screen::NextEvent() {
  if (stopping_signal != 0) return Event::kQuit;
  const int key = getch();
  return key == 'q' || key == 'Q' ? Event::kQuit : key == KEY_RESIZE ? Event::kResized : Event::kNone;
}

}  // namespace memcreep
