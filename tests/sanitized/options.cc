// The collector has no environment and no stderr, so the command's sanitizers get their options here.

// The leak check attaches to the process as a debugger does, which containers forbid.
extern "C" const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "log_path='" MEMCREEP_REPORTS "/memcreep':detect_leaks=0:handle_abort=1";
}

extern "C" const char* __ubsan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "log_path='" MEMCREEP_REPORTS "/memcreep':print_stacktrace=1";
}
