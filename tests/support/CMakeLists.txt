# Checks and fixtures over the public API, for any suite.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(forebay_test_support STATIC ${sources})
target_include_directories(forebay_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(forebay_test_support PUBLIC forebay::forebay GTest::gtest)
target_compile_options(forebay_test_support PUBLIC -O0)
