forebay_add_gtest(forebay_pipe_tests SOURCES calls_test.cpp threads_test.cpp LIBRARIES forebay_test_support)
add_test(NAME pipe.without_membarrier COMMAND forebay_pipe_tests --gtest_filter=PipeThreads.*)

add_executable(forebay_pipe_c_test c_api_test.c)
target_link_libraries(forebay_pipe_c_test PRIVATE forebay::forebay)
add_test(NAME pipe.c_api COMMAND forebay_pipe_c_test)

set_tests_properties(pipe.without_membarrier pipe.c_api PROPERTIES
  ENVIRONMENT FOREBAY_OPTIONS=system.membarrier=off,sim.strict=on TIMEOUT 300)
