find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)

# The objects are a target of their own so that unit tests can reach what the shared library hides.
file(GLOB sources CONFIGURE_DEPENDS
     base/*.cpp backend/*.cpp backend/host/*.cpp backend/sim/*.cpp device/*.cpp pool/*.cpp framework/*.cpp buffer/*.cpp
     share/*.cpp workspace/*.cpp managed/*.cpp pipe/*.cpp trace/*.cpp check/*.cpp adapters/*.cpp c_api/*.cpp)
add_library(forebay_objects OBJECT ${sources})
set_target_properties(forebay_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(forebay_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
# Only fmt's headers: base/text.cpp compiles its implementation.
get_target_property(fmt_headers fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(forebay_objects SYSTEM PUBLIC ${fmt_headers})
target_compile_definitions(forebay_objects PRIVATE FOREBAY_VERSION="${PROJECT_VERSION}")
target_compile_options(forebay_objects PRIVATE -fno-semantic-interposition)
# Pairs of links and counters that are stored as one vector stall the scalar loads that follow.
target_compile_options(forebay_objects PRIVATE -fno-tree-slp-vectorize)
# Their time goes to system calls and to unwinding stacks, so more optimisation would only be slower to compile.
file(GLOB cold_sources check/*.cpp share/*.cpp)
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set_property(SOURCE ${cold_sources} PROPERTY COMPILE_OPTIONS -O1)
endif()
target_link_libraries(forebay_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
include(${PROJECT_SOURCE_DIR}/cmake/Backtrace.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/OpenCL.cmake)

add_library(forebay SHARED)
add_library(forebay::forebay ALIAS forebay)
set_target_properties(forebay PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(forebay PRIVATE $<BUILD_INTERFACE:forebay_objects>)
target_include_directories(forebay PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# CMake refuses a C++ feature in a user's folder that enables only C.
target_compile_features(forebay INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
# nodelete: threads, fork handlers and thread-exit hooks would outlive a dlclose.
target_link_options(forebay PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
