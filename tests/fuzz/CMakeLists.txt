# Built by run.sh, in a build of its own with clang and sanitizers.
if(NOT MEMCREEP_SANITIZE MATCHES "fuzzer")
  return()
endif()

# Only what the parsers reach.
file(GLOB sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/core/model/*.cc ${PROJECT_SOURCE_DIR}/core/kernel/*.cc ${PROJECT_SOURCE_DIR}/core/books/*.cc
  ${PROJECT_SOURCE_DIR}/core/diagnose/*.cc ${PROJECT_SOURCE_DIR}/core/views/*.cc ${PROJECT_SOURCE_DIR}/core/base/*.cc ${PROJECT_SOURCE_DIR}/core/gate/*.cc
  ${PROJECT_SOURCE_DIR}/core/recording/*.cc ${PROJECT_SOURCE_DIR}/core/symbolize/*.cc ${PROJECT_SOURCE_DIR}/tools/gate/*.cc)
foreach(name comparison json markdown phrases ruling table tables terminal text)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/tools/render/${name}.cc)
endforeach()
add_library(fuzzed STATIC ${sources} ${PROJECT_SOURCE_DIR}/preload/epochs/epoch_line.cc
  ${PROJECT_SOURCE_DIR}/tools/support/open_report.cc ${PROJECT_SOURCE_DIR}/tools/support/progress.cc)
# Optimising instrumented code takes longer than a usual fuzzing run.
target_compile_options(fuzzed PUBLIC -O0)
target_link_libraries(fuzzed PUBLIC $<TARGET_PROPERTY:memcreep_core,LINK_LIBRARIES> memcreep_journal_proto)

add_executable(fuzzer fuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzzed -fsanitize=fuzzer)
