# Built by run.sh, in a build of its own with clang and sanitizers.
if(NOT MEMCREEP_SANITIZE MATCHES "fuzzer")
  return()
endif()

# Only what the parsers reach.
file(GLOB sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/core/analyze/*.cc ${PROJECT_SOURCE_DIR}/core/base/*.cc ${PROJECT_SOURCE_DIR}/core/gate/*.cc
  ${PROJECT_SOURCE_DIR}/core/recording/*.cc ${PROJECT_SOURCE_DIR}/core/symbolize/*.cc ${PROJECT_SOURCE_DIR}/tools/gate/*.cc)
foreach(name comparison json markdown phrases ruling table tables terminal text)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/tools/render/${name}.cc)
endforeach()
add_library(fuzzed STATIC ${sources} ${PROJECT_SOURCE_DIR}/preload/epoch_line.cc
  ${PROJECT_SOURCE_DIR}/tools/open_report.cc ${PROJECT_SOURCE_DIR}/tools/progress.cc)
# Optimising instrumented code takes longer than a usual fuzzing run.
target_compile_options(fuzzed PUBLIC -O0)
target_link_libraries(fuzzed PUBLIC $<TARGET_PROPERTY:memcreep_core,LINK_LIBRARIES> memcreep_journal_proto)

add_executable(fuzzer fuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzzed -fsanitize=fuzzer)
