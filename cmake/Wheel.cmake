# A build by pip, on a machine that scripts/setup may never have seen. It runs before the options are declared.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Forebay runs only on Linux.")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Forebay needs GCC 12 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Install one (Ubuntu: g++-12), and name it: CXX=g++-12 pip install ...")
endif()

set(FOREBAY_PYTHON ON CACHE STRING "")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "" FORCE)

# The build requirements' headers come last, after the machine's own.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*(p + '/cu13' for p in nvidia.__path__), sep=';')"
                OUTPUT_VARIABLE nvidia_wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${nvidia_wheels})

# All that is missing is named at once, since each try of pip takes a while. A row is: header, Debian, Fedora.
set(needed "fmt/format.h libfmt-dev fmt-devel" "utf8cpp/utf8.h libutfcpp-dev utf8cpp-devel")
if(NOT DEFINED FOREBAY_BUILD_CLI OR FOREBAY_BUILD_CLI)
  list(APPEND needed "CLI/CLI.hpp libcli11-dev cli11-devel" "csv.h libcsv-dev libcsv-devel"
       "rapidjson/reader.h rapidjson-dev rapidjson-devel" "zlib.h zlib1g-dev zlib-devel")
endif()
foreach(row IN LISTS needed)
  separate_arguments(row)
  list(POP_FRONT row header debian fedora)
  unset(found)
  find_path(found ${header} NO_CACHE)
  if(NOT found)
    string(APPEND for_debian " ${debian}")
    string(APPEND for_fedora " ${fedora}")
  endif()
endforeach()
if(for_debian)
  message(FATAL_ERROR "Building Forebay needs libraries that this machine lacks. Install them, and run pip again:\n"
                      "  Debian, Ubuntu:  sudo apt-get install${for_debian}\n"
                      "  Fedora:          sudo dnf install${for_fedora}\n"
                      "Elsewhere, CMAKE_PREFIX_PATH can name the folder that they are installed in. All but fmt and utfcpp are for "
                      "the forebay command, which pip leaves out with -C cmake.define.FOREBAY_BUILD_CLI=OFF.")
endif()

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
