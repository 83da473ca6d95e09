# Built by run.sh, in the build that has clang and sanitizers.
if(NOT MEMCREEP_SANITIZE MATCHES "fuzzer")
  return()
endif()

add_executable(fuzzer fuzzer.cc)
target_link_libraries(fuzzer PRIVATE core_heap tools_gate tools_render preload_epochs -fsanitize=fuzzer)
