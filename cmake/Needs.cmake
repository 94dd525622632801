# Names all that a build by pip lacks in one error, before anything is compiled, since each try of pip takes a while.
macro(forebay_lacks what debian fedora)
  string(APPEND lacking "  ${what}\n")
  string(APPEND for_debian " ${debian}")
  string(APPEND for_fedora " ${fedora}")
endmacro()

macro(forebay_need_header header debian fedora)
  unset(found)
  find_path(found ${header} NO_CACHE ${ARGN})
  if(NOT found)
    forebay_lacks(${header} ${debian} ${fedora})
  endif()
endmacro()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  forebay_lacks("a C++20 compiler" g++ gcc-c++)
  # The next try must look again.
  unset(CMAKE_CXX_COMPILER CACHE)
else()
  enable_language(CXX)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
    forebay_lacks("GCC 12 or later, named as in CXX=g++-12; ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}"
                  g++-12 gcc-toolset-12-gcc-c++)
  endif()
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
                OUTPUT_VARIABLE python_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
forebay_need_header(Python.h python3-dev python3-devel PATHS ${python_headers} NO_DEFAULT_PATH)
forebay_need_header(fmt/format.h libfmt-dev fmt-devel)
forebay_need_header(utf8cpp/utf8.h libutfcpp-dev utf8cpp-devel)
if(NOT DEFINED FOREBAY_BUILD_CLI OR FOREBAY_BUILD_CLI)
  forebay_need_header(CLI/CLI.hpp libcli11-dev cli11-devel)
  forebay_need_header(csv.h libcsv-dev libcsv-devel)
  forebay_need_header(rapidjson/reader.h rapidjson-dev rapidjson-devel)
  forebay_need_header(zlib.h zlib1g-dev zlib-devel)
endif()

if(lacking)
  message(FATAL_ERROR "Building Forebay needs what this machine lacks:\n${lacking}Install it, and run pip again:\n"
                      "  Debian, Ubuntu:  sudo apt-get install${for_debian} libjs-dygraphs\n"
                      "  Fedora, RHEL:    sudo dnf install${for_fedora}\n"
                      "dygraphs is optional, and draws the report's charts. CMAKE_PREFIX_PATH can name another folder of "
                      "libraries. All but fmt and utfcpp are for the forebay command, which pip leaves out "
                      "with -C cmake.define.FOREBAY_BUILD_CLI=OFF.")
endif()
