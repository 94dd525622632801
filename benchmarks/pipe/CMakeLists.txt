# Its peers are optional: Debian's libboost-dev.
find_path(FOREBAY_BOOST_INCLUDE_DIR boost/lockfree/spsc_queue.hpp)
if(NOT FOREBAY_BOOST_INCLUDE_DIR)
  message(STATUS "No Boost headers: leaving out the benchmark of pipes between threads")
  return()
endif()
add_executable(forebay_pipe_benchmark threads.cpp)
target_include_directories(forebay_pipe_benchmark SYSTEM PRIVATE ${FOREBAY_BOOST_INCLUDE_DIR})
target_link_libraries(forebay_pipe_benchmark PRIVATE forebay::forebay pthread)
