cmake_minimum_required(VERSION 3.25)
project(forebay VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "One memory runtime for programs that compute on CPUs and accelerators")

option(FOREBAY_BUILD_CLI "Build the forebay command" ${PROJECT_IS_TOP_LEVEL})
option(FOREBAY_BUILD_TESTS "Build the tests and the examples" OFF)
option(FOREBAY_WERROR "Treat warnings as errors" OFF)
set(FOREBAY_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/CompileOptions.cmake)

add_subdirectory(src)
