find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(mimalloc REQUIRED)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)

# What needs no command line or process of its own, so that unit tests can link it.
file(GLOB tool_sources CONFIGURE_DEPENDS */*.cc)
list(FILTER tool_sources EXCLUDE REGEX "/tools/(commands|launch)/")
add_library(memcreep_tools STATIC ${tool_sources} open_report.cc)
target_link_libraries(memcreep_tools PUBLIC memcreep_core nlohmann_json::nlohmann_json)

file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cc launch/*.cc)
add_executable(memcreep main.cc command.cc installation.cc ${command_sources})
target_compile_definitions(memcreep PRIVATE MEMCREEP_VERSION="${PROJECT_VERSION}")
# Parsing flags is not worth the optimiser's time.
target_compile_options(memcreep PRIVATE -O1)
target_link_libraries(memcreep PRIVATE mimalloc memcreep_tools CLI11::CLI11 PkgConfig::elf ${CMAKE_DL_LIBS})
target_link_options(memcreep PRIVATE -Wl,--as-needed,--export-dynamic-symbol=memcreep_is_the_command)
set_target_properties(memcreep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

install(TARGETS memcreep RUNTIME DESTINATION bin)
