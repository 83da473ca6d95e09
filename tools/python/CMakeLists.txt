# Outside a wheel the package lies beside the shim. The directory's name tells a report that this is not the user's code.
set(packages lib/memcreep/site-packages)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${packages})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/memcreep ${PROJECT_BINARY_DIR}/${packages}/memcreep SYMBOLIC)
if(NOT SKBUILD)
  install(DIRECTORY memcreep DESTINATION ${packages} PATTERN __pycache__ EXCLUDE)
endif()
