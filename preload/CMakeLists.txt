# The shim runs inside the job: no exceptions, no libstdc++, and nothing resolved lazily on a small stack.
add_compile_options(-fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
  -ftls-model=initial-exec -fvisibility=hidden -fno-plt -fno-stack-protector
  -fno-builtin-malloc -fno-builtin-free -fno-builtin-realloc -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=none)
  pkg_check_modules(unwind REQUIRED IMPORTED_TARGET libunwind-generic)
  set(unwinder PkgConfig::unwind)
else()
  add_compile_options(-mbranch-protection=none)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Within a layer, the slow paths are compiled as one.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# From the ground up.
file(GLOB processor CONFIGURE_DEPENDS arch/${CMAKE_SYSTEM_PROCESSOR}/*.cc)
memcreep_layer(preload/arch SOURCES ${processor} LIBRARIES ${unwinder})
memcreep_layer(preload/os LAYERS core/ledger preload/arch LIBRARIES ${CMAKE_DL_LIBS})
memcreep_layer(preload/tables LAYERS preload/os)
memcreep_layer(preload/python LAYERS preload/os)
memcreep_layer(preload/stacks LAYERS preload/tables preload/python)
memcreep_layer(preload/epochs LAYERS preload/tables)
memcreep_layer(preload/engine LAYERS preload/stacks preload/epochs LIBRARIES Threads::Threads)
memcreep_layer(preload/hooks LAYERS preload/engine)

add_library(memcreep_shim SHARED $<TARGET_OBJECTS:preload_hooks>)
add_dependencies(memcreep_shim preload_hooks)
# A distribution's libunwind exports _Unwind_* too, so libgcc_s must come first or C++ exceptions would go to the wrong
# one. With a libunwind that does not, as in the wheel, or with none, the job is left to load its own libgcc_s.
option(MEMCREEP_PLAIN_LIBUNWIND "libunwind was built without C++ exception support" OFF)
if(MEMCREEP_PLAIN_LIBUNWIND OR NOT unwinder)
  target_link_options(memcreep_shim PRIVATE -static-libgcc)
else()
  target_link_libraries(memcreep_shim PRIVATE -Wl,--push-state,--no-as-needed gcc_s -Wl,--pop-state)
endif()
target_link_libraries(memcreep_shim PRIVATE preload_engine)
target_link_options(memcreep_shim PRIVATE
  -Wl,--as-needed,-z,now,-z,nodelete,--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hooks/exports.map)
# A RUNPATH, unlike an RPATH, would keep the loader from finding the job's own libgcc_s by the job's RPATH.
target_link_options(memcreep_shim PRIVATE -Wl,--disable-new-dtags)
set_target_properties(memcreep_shim PROPERTIES
  LINKER_LANGUAGE CXX OUTPUT_NAME memcreep LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The shim and the command find each other at ../bin and ../lib, so an install can be moved.
install(TARGETS memcreep_shim LIBRARY DESTINATION lib)
install(FILES include/memcreep.h DESTINATION include)
