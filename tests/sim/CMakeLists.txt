# What needs a device of a known size, or a driver that can be made to fail.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
forebay_add_gtest(forebay_sim_tests SOURCES ${sources} LIBRARIES forebay_test_support TIMEOUT 240)
