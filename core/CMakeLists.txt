set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# The generated headers alone, which is all that clang-tidy needs built.
add_custom_target(memcreep_generated)

# Makes the library `target` from a .proto file, whose header is then included by its path in the source tree.
function(memcreep_add_proto target proto)
  cmake_path(ABSOLUTE_PATH proto)
  file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${proto})
  string(REPLACE ".proto" ".pb" stem ${PROJECT_BINARY_DIR}/generated/${relative})
  add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${proto} VERBATIM
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated ${proto})
  add_custom_target(${target}_sources DEPENDS ${stem}.cc)
  add_dependencies(memcreep_generated ${target}_sources)
  add_library(${target} STATIC ${stem}.cc)
  add_dependencies(${target} ${target}_sources)
  target_compile_options(${target} PRIVATE -w)
  target_include_directories(${target} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf-lite)
endfunction()

memcreep_add_proto(memcreep_journal_proto recording/journal.proto)

file(GLOB core_sources CONFIGURE_DEPENDS */*.cc)
add_library(memcreep_core STATIC ${core_sources})
target_link_libraries(memcreep_core
  PUBLIC memcreep_journal_proto absl::btree absl::flat_hash_map absl::flat_hash_set absl::statusor absl::strings absl::str_format
  PRIVATE PkgConfig::dw PkgConfig::elf ZLIB::ZLIB)
