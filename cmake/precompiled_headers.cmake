# For a build that compiles each source alone, all with the same flags: the libraries' headers would take most of its
# time. None of ours is among these.
target_precompile_headers(core_base PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <ranges> <set> <vector>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/status/statusor.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>
  <google/protobuf/extension_set.h> <google/protobuf/generated_message_util.h>)
foreach(folder core tools)
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "STATIC_LIBRARY" AND NOT target STREQUAL "core_base")
      target_precompile_headers(${target} REUSE_FROM core_base)
    endif()
  endforeach()
endforeach()
