# Many pools, streams, blocks and threads, and few addresses.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
forebay_add_gtest(forebay_strain_tests SOURCES ${sources} ../process/child.cpp LIBRARIES forebay_test_support)
