# Stands in for the main project: forebay::forebay is a library that was built already, perhaps on another machine.
set(FOREBAY_PREFIX "" CACHE PATH "An install or a build folder of Forebay, of the same version as these sources")
if(NOT EXISTS ${FOREBAY_PREFIX}/lib/libforebay.so.0)
  message(FATAL_ERROR "There is no lib/libforebay.so.0 in '${FOREBAY_PREFIX}'. Name an install or a build folder of "
                      "Forebay with -DFOREBAY_PREFIX=FOLDER.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
# The python3 on the path, rather than the newest one on the machine.
set(Python_FIND_UNVERSIONED_NAMES FIRST)

set(package_bin ${FOREBAY_PREFIX}/bin)
set(package_lib ${FOREBAY_PREFIX}/lib)
find_path(package_include forebay/forebay.h REQUIRED NO_CACHE NO_DEFAULT_PATH
          PATHS ${FOREBAY_PREFIX}/include ${CMAKE_CURRENT_LIST_DIR}/../include)

add_library(forebay::forebay SHARED IMPORTED)
set_target_properties(forebay::forebay PROPERTIES
  IMPORTED_LOCATION ${package_lib}/libforebay.so.0 INTERFACE_INCLUDE_DIRECTORIES ${package_include})
