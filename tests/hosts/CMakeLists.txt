# Legal but awkward programs, which tests/e2e/test_hosts.py runs under the shim. They land in build/tests/hosts.
set(host_options -O1 -fno-builtin -U_FORTIFY_SOURCE)

file(GLOB modules CONFIGURE_DEPENDS modules/*.cc)
foreach(source IN LISTS modules)
  cmake_path(GET source STEM name)
  add_library(host_${name} SHARED ${source})
  target_compile_options(host_${name} PRIVATE ${host_options})
  target_link_options(host_${name} PRIVATE -Wl,--as-needed)
  list(APPEND host_modules host_${name})
endforeach()

# Like Python, this program does not start with a C++ runtime. Lazy binding would not fit on its small stacks.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(host ${sources})
target_compile_options(host PRIVATE ${host_options} -fno-exceptions -fno-threadsafe-statics)
target_link_options(host PRIVATE -Wl,--as-needed,-z,now,--enable-new-dtags)
target_link_libraries(host PRIVATE host_early Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(host ${host_modules})

file(GLOB programs CONFIGURE_DEPENDS programs/*.cc)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(host_${name} ${source})
  target_compile_options(host_${name} PRIVATE ${host_options})
  add_dependencies(host host_${name})
endforeach()
target_compile_options(host_address_sanitizer PRIVATE -fsanitize=address)
target_link_options(host_address_sanitizer PRIVATE -fsanitize=address)
