# All five parts at once. FOREBAY_SOAK_SECONDS makes the run a long one.
forebay_add_gtest(forebay_soak_tests SOURCES exercises.cpp soak_test.cpp LIBRARIES forebay_test_support TIMEOUT 120)
