find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(mimalloc REQUIRED)
pkg_check_modules(ncurses REQUIRED ncursesw)

set(MEMCREEP_DYGRAPHS /usr/share/javascript/dygraphs CACHE PATH "The directory of dygraph.min.js and dygraph.min.css")
set(MEMCREEP_DYGRAPHS_LICENCE /usr/share/doc/libjs-dygraphs/copyright CACHE FILEPATH "The licence of dygraphs")
set(chart_files ${MEMCREEP_DYGRAPHS}/dygraph.min.js ${MEMCREEP_DYGRAPHS}/dygraph.min.css ${MEMCREEP_DYGRAPHS_LICENCE})
foreach(path IN LISTS chart_files)
  if(NOT EXISTS ${path})
    message(FATAL_ERROR "The HTML report needs ${path}. Install libjs-dygraphs, "
      "or set MEMCREEP_DYGRAPHS and MEMCREEP_DYGRAPHS_LICENCE to a copy of dygraphs 2.")
  endif()
endforeach()
set(page_template ${PROJECT_BINARY_DIR}/generated/page_template.cc)
file(GLOB page_files CONFIGURE_DEPENDS html/page/*)
add_custom_command(OUTPUT ${page_template} DEPENDS html/embed.cmake ${page_files} ${chart_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${page_template} -DDYGRAPHS=${MEMCREEP_DYGRAPHS}
    -DLICENCE=${MEMCREEP_DYGRAPHS_LICENCE} -P ${CMAKE_CURRENT_SOURCE_DIR}/html/embed.cmake)

# It is data, which clang-tidy need not have built.
set_source_files_properties(${page_template} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

memcreep_add_proto(memcreep_pprof_proto export/profile.proto)

# What needs no command line or process of its own, so that unit tests can link it.
file(GLOB tool_sources CONFIGURE_DEPENDS */*.cc)
list(FILTER tool_sources EXCLUDE REGEX "/tools/(commands|launch|cli)/|installation.cc")
add_library(memcreep_tools STATIC ${tool_sources} ${page_template})
target_link_libraries(memcreep_tools PUBLIC memcreep_core nlohmann_json::nlohmann_json
  PRIVATE memcreep_pprof_proto ${ncurses_LINK_LIBRARIES} Threads::Threads ZLIB::ZLIB)

file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cc launch/*.cc)
add_executable(memcreep cli/command.cc support/installation.cc ${command_sources})
target_compile_definitions(memcreep PRIVATE MEMCREEP_VERSION="${PROJECT_VERSION}")
# Parsing flags is not worth the optimiser's time.
target_compile_options(memcreep PRIVATE -O1)
target_link_libraries(memcreep PRIVATE mimalloc memcreep_tools CLI11::CLI11 PkgConfig::elf ${CMAKE_DL_LIBS})
target_link_options(memcreep PRIVATE -Wl,--as-needed,--export-dynamic-symbol=memcreep_is_the_command)
set_target_properties(memcreep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

install(TARGETS memcreep RUNTIME DESTINATION bin)
