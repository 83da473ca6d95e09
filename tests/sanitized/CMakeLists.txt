# What the build that build.sh makes has beyond the others.
if(NOT MEMCREEP_SANITIZE MATCHES "address")
  return()
endif()

add_library(sanitizer_options OBJECT options.cc)
target_compile_definitions(sanitizer_options PRIVATE MEMCREEP_REPORTS="${PROJECT_BINARY_DIR}/reports")
target_link_libraries(memcreep PRIVATE sanitizer_options)

if(CMAKE_UNITY_BUILD)
  return()
endif()

# Each source is compiled alone, so the libraries' headers would take most of the time. None of ours is among these.
set(headers <algorithm> <chrono> <filesystem> <functional> <map> <ranges> <set> <vector>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/status/statusor.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>
  <google/protobuf/extension_set.h> <google/protobuf/generated_message_util.h>)
target_precompile_headers(core_base PRIVATE ${headers})
target_precompile_headers(core_model PRIVATE ${headers})
foreach(folder core tools)
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    if(NOT type STREQUAL "STATIC_LIBRARY" OR target MATCHES "^core_(base|model)$")
      continue()
    elseif("-O0" IN_LIST options)
      target_precompile_headers(${target} REUSE_FROM core_model)
    else()
      target_precompile_headers(${target} REUSE_FROM core_base)
    endif()
  endforeach()
endforeach()
