# What the build that build.sh makes has beyond the others.
if(NOT MEMCREEP_SANITIZE MATCHES "address")
  return()
endif()

add_library(sanitizer_options OBJECT options.cc)
target_compile_definitions(sanitizer_options PRIVATE MEMCREEP_REPORTS="${PROJECT_BINARY_DIR}/reports")
target_link_libraries(memcreep PRIVATE sanitizer_options)
