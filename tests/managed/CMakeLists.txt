# Pages that really move, with each way of noticing the host.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
forebay_add_gtest(forebay_managed_tests SOURCES ${sources} LIBRARIES forebay_test_support TIMEOUT 120)

forebay_add_conformance(without_userfaultfd DEVICE sim FILTER ManagedMemory.*
                        ENVIRONMENT FOREBAY_OPTIONS=system.userfaultfd=off)
forebay_add_conformance(without_traps DEVICE sim_strict FILTER ManagedMemory.*
                        ENVIRONMENT FOREBAY_OPTIONS=managed.trap=none)
