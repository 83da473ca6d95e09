// Times outside the shim. The journal stores them as nanoseconds.
#pragma once

#include <chrono>
#include <cstdint>

namespace memcreep {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""h;

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;  // The shim's monotonic clock.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

inline Instant Now() { return std::chrono::steady_clock::now(); }
inline WallTime WallNow() { return std::chrono::system_clock::now(); }

inline Duration DurationOf(const timespec& time) { return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec); }

inline Duration OwnCpuTime() {
  timespec spent{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
  return DurationOf(spent);
}

template <typename Clock>
int64_t Nanoseconds(std::chrono::time_point<Clock, Duration> time) {
  return time.time_since_epoch().count();
}
inline Instant InstantAt(uint64_t nanoseconds) { return Instant(Duration(static_cast<int64_t>(nanoseconds))); }
inline WallTime WallTimeAt(int64_t nanoseconds) { return WallTime(Duration(nanoseconds)); }

}  // namespace memcreep
