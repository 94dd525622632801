cmake_minimum_required(VERSION 3.25)
project(forebay VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "One memory runtime for programs that compute on CPUs and accelerators")

option(FOREBAY_BUILD_CLI "Build the forebay command" ${PROJECT_IS_TOP_LEVEL})
option(FOREBAY_BUILD_TESTS "Build the tests and the examples" OFF)
option(FOREBAY_WERROR "Treat warnings as errors" OFF)
option(FOREBAY_CCACHE "Compile through ccache where it is installed" OFF)
set(FOREBAY_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/CompileOptions.cmake)

add_subdirectory(src)

if(FOREBAY_BUILD_TESTS)
  enable_testing()
  include(cmake/Testing.cmake)
endif()

set(parts)
if(FOREBAY_BUILD_CLI)
  list(APPEND parts cli)
endif()
if(FOREBAY_BUILD_TESTS)
  list(APPEND parts tests examples benchmarks)
endif()
foreach(part IN LISTS parts)
  file(GLOB present CONFIGURE_DEPENDS ${part}/CMakeLists.tx[t])
  if(present)
    add_subdirectory(${part})
  endif()
endforeach()
