# Small real programs for the end-to-end tests, one for each file. They land in build/tests/programs.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/preload/include)
  # Every allocation must really be made, and have a line.
  target_compile_options(${name} PRIVATE -g -O1 -fno-builtin)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
