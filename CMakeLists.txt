cmake_minimum_required(VERSION 3.25)
project(forebay VERSION 0.2.0 LANGUAGES NONE
        DESCRIPTION "One memory runtime for programs that compute on CPUs and accelerators")

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Wheel.cmake)
endif()
enable_language(C CXX)

option(FOREBAY_BUILD_CLI "Build the forebay command" ${PROJECT_IS_TOP_LEVEL})
option(FOREBAY_BUILD_TESTS "Build the tests, the examples and the benchmarks" OFF)
option(FOREBAY_CCACHE "Compile through ccache where it is installed" OFF)
set(FOREBAY_WERROR OFF CACHE STRING "Treat warnings as errors: ON, OFF, or AUTO for only with the compiler of CI")
option(FOREBAY_UNITY "Compile the files of each folder together" ON)
option(FOREBAY_ASSERTIONS "Check internal invariants, and abort at a broken one" OFF)
set(FOREBAY_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries go; the same on every distribution unless set")
endif()
include(GNUInstallDirs)
include(cmake/CompileOptions.cmake)
include(cmake/Parts.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)

if(FOREBAY_HIP)
  add_subdirectory(interop/hip)
endif()

if(FOREBAY_PIPES AND FOREBAY_OPENCL)
  add_subdirectory(interop/opencl_layer)
endif()

if(FOREBAY_CUDA AND (FOREBAY_BUILD_CLI OR FOREBAY_BUILD_TESTS))
  add_subdirectory(interop/cuda)
endif()

if(FOREBAY_BUILD_CLI)
  add_subdirectory(cli)
endif()

include(cmake/Python.cmake)

include(cmake/Notices.cmake)
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/Deb.cmake)
endif()

if(FOREBAY_BUILD_TESTS)
  enable_testing()
  include(cmake/Testing.cmake)
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()

if(FOREBAY_UNITY)
  include(cmake/Unity.cmake)
endif()
