forebay_add_gtest(forebay_workspace_tests SOURCES element_test.cpp keep_test.cpp sim_test.cpp whole_api_test.cpp
                  LIBRARIES forebay_test_support)
