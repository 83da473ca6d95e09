# Each folder is a layer: a target that names the layers that it may include. A layer must be declared after those, so
# there can be no cycle, and the build fails at an include of any other.
#
#   memcreep_layer(core/books LAYERS core/model core/recording LIBRARIES absl::btree)
#
# makes the target core_books from the folder's sources. What a layer may include, so may those that name it.
function(memcreep_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "LAYERS;LIBRARIES;SOURCES")
  string(REPLACE / _ target ${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc ${PROJECT_SOURCE_DIR}/${folder}/*.h)
  set(scope INTERFACE)
  if(sources OR layer_SOURCES)
    set(scope PUBLIC)
    add_library(${target} STATIC ${sources} ${layer_SOURCES})
    if(MEMCREEP_QUICK AND folder MATCHES "^tools/|^core/(model|books|diagnose|views|gate)$")
      target_compile_options(${target} PRIVATE -O0)
    elseif(MEMCREEP_QUICK AND folder MATCHES "^core/")
      target_compile_options(${target} PRIVATE -O1)
    endif()
  else()
    add_library(${target} INTERFACE)
  endif()

  set(allowed ${folder})
  foreach(below IN LISTS layer_LAYERS)
    string(REPLACE / _ other ${below})
    if(NOT TARGET ${other})
      message(FATAL_ERROR "${folder} cannot depend on ${below}, which comes after it.")
    endif()
    get_target_property(theirs ${other} MEMCREEP_MAY_INCLUDE)
    list(APPEND allowed ${theirs})
    target_link_libraries(${target} ${scope} ${other})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES MEMCREEP_MAY_INCLUDE "${allowed}")
  target_link_libraries(${target} ${scope} ${layer_LIBRARIES})

  set(stamp ${PROJECT_BINARY_DIR}/generated/${target}.checked)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${files} VERBATIM COMMENT "Checking the includes of ${folder}"
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${allowed}" -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp})
  add_custom_target(${target}_includes DEPENDS ${stamp})
  add_dependencies(${target} ${target}_includes)
endfunction()

# The generated headers alone, which is all that clang-tidy needs built.
add_custom_target(memcreep_generated)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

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
