# The shim runs inside the job: no exceptions, no libstdc++, and nothing resolved lazily on a small stack.
set(shim_options -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
    -ftls-model=initial-exec -fvisibility=hidden -fno-plt -fno-stack-protector -fcf-protection=none
    -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)

# The structures, without any hook, so that unit tests can link them.
file(GLOB parts CONFIGURE_DEPENDS os/*.cc tables/*.cc python/*.cc stacks/*.cc epochs/*.cc)
add_library(memcreep_shim_parts STATIC ${parts} engine/sampler.cc)
set_target_properties(memcreep_shim_parts PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(memcreep_shim_parts PRIVATE ${shim_options})
target_link_libraries(memcreep_shim_parts PUBLIC PkgConfig::unwind ${CMAKE_DL_LIBS})

file(GLOB hooks CONFIGURE_DEPENDS hooks/*.cc engine/*.cc)
list(FILTER hooks EXCLUDE REGEX "sampler.cc")
add_library(memcreep_shim SHARED ${hooks})
target_compile_options(memcreep_shim PRIVATE ${shim_options} -fno-builtin-malloc -fno-builtin-free -fno-builtin-realloc)
# A distribution's libunwind exports _Unwind_* too, so libgcc_s must come first or C++ exceptions would go to the wrong
# one. With a libunwind that does not, as in the wheel, the job is left to load its own libgcc_s.
option(MEMCREEP_PLAIN_LIBUNWIND "libunwind was built without C++ exception support" OFF)
if(MEMCREEP_PLAIN_LIBUNWIND)
  target_link_options(memcreep_shim PRIVATE -static-libgcc)
else()
  target_link_libraries(memcreep_shim PRIVATE -Wl,--push-state,--no-as-needed gcc_s -Wl,--pop-state)
endif()
target_link_libraries(memcreep_shim PRIVATE memcreep_shim_parts Threads::Threads)
target_link_options(memcreep_shim PRIVATE
  -Wl,--as-needed,-z,now,-z,nodelete,--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hooks/exports.map)
# A RUNPATH, unlike an RPATH, would keep the loader from finding the job's own libgcc_s by the job's RPATH.
target_link_options(memcreep_shim PRIVATE -Wl,--disable-new-dtags)
set_target_properties(memcreep_shim PROPERTIES
  OUTPUT_NAME memcreep LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The shim and the command find each other at ../bin and ../lib, so an install can be moved.
install(TARGETS memcreep_shim LIBRARY DESTINATION lib)
install(FILES include/memcreep.h DESTINATION include)
