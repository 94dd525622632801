# What concerns a whole process: its options, its threads' ends, its exit, its forks and its limits.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
forebay_add_gtest(forebay_process_tests SOURCES ${sources} LIBRARIES forebay_test_support)
