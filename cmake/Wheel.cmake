# A build by pip, on a machine that scripts/setup may never have seen. It runs before the options are declared.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Forebay runs only on Linux.")
endif()

set(FOREBAY_PYTHON ON CACHE STRING "")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "" FORCE)

# The build requirements' headers come last, after the machine's own.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*(p + '/cu13' for p in nvidia.__path__), sep=';')"
                OUTPUT_VARIABLE nvidia_wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${nvidia_wheels})

include(${CMAKE_CURRENT_LIST_DIR}/Needs.cmake)

# A wheel has no links, and a copy in the place of one could load a second libforebay. So a library is stored
# under its soname, and the name that linkers look for is a script that points there.
function(forebay_replace_links)
  set_target_properties(forebay PROPERTIES VERSION 0)
  install(CODE [[
    file(GLOB_RECURSE libraries ${CMAKE_INSTALL_PREFIX}/lib/*.so)
    foreach(library IN LISTS libraries)
      if(IS_SYMLINK ${library})
        file(READ_SYMLINK ${library} soname)
        file(REMOVE ${library})
        file(WRITE ${library} "INPUT(${soname})\n")
      endif()
    endforeach()
  ]])
endfunction()
cmake_language(DEFER CALL forebay_replace_links)
