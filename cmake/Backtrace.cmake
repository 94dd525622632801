# Checked mode names the functions, files and lines of a stack with libbacktrace, which comes with GCC as a static
# library. Without it, reports give each frame's exported name and its offset in its binary.
include(CheckCXXSourceCompiles)
include(CMakePushCheckState)

if(NOT FOREBAY_BACKTRACE_COMPILER)
  set(FOREBAY_BACKTRACE_COMPILER ${CMAKE_CXX_COMPILER})
endif()
execute_process(COMMAND ${FOREBAY_BACKTRACE_COMPILER} -print-file-name=libbacktrace.a
                OUTPUT_VARIABLE backtrace_library OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
cmake_path(REPLACE_FILENAME backtrace_library include/backtrace.h OUTPUT_VARIABLE backtrace_header)

if(EXISTS ${backtrace_library} AND EXISTS ${backtrace_header})
  # As part of a shared library, since not every system's build of it can be.
  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_FLAGS -fPIC)
  set(CMAKE_REQUIRED_LINK_OPTIONS -shared)
  set(CMAKE_REQUIRED_LIBRARIES ${backtrace_library})
  check_cxx_source_compiles("#include \"${backtrace_header}\"
    int main() { return backtrace_create_state(nullptr, 1, nullptr, nullptr) != nullptr; }" FOREBAY_HAS_BACKTRACE)
  cmake_pop_check_state()
endif()

if(FOREBAY_HAS_BACKTRACE)
  target_compile_definitions(forebay_objects PRIVATE FOREBAY_BACKTRACE_HEADER="${backtrace_header}")
  target_link_libraries(forebay_objects PUBLIC ${backtrace_library})
else()
  message(STATUS "No libbacktrace: checked mode's stacks will have no file names or line numbers")
endif()
