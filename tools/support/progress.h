// Shows what a slow command is doing.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

namespace memcreep {

// Once it has lived for a second, it keeps one line up to date on stderr, if that is a terminal. It erases the line
// when it ends, so end it before printing anything.
class Progress {
 public:
  explicit Progress(const char* step);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Step(const char* step);

 private:
  void Show();

  std::mutex mutex_;
  std::condition_variable ended_;
  const char* step_;  // Null at the end.
  std::thread thread_;
};

}  // namespace memcreep
