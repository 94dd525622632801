if(NOT TARGET forebay_hip)
  return()
endif()

# Strict, so that a call that touched device memory from the host would crash.
set(options sim.devices=3,sim.strict=on)
if(FOREBAY_SANITIZE)
  # One test takes all of a device, and a sanitizer would write shadow memory for all of that.
  string(APPEND options ,sim.memory=256MiB)
endif()
forebay_add_gtest(forebay_hip_tests SOURCES memory_test.cpp managed_test.cpp stream_test.cpp PREFIX hip.
                  LIBRARIES forebay_hip forebay_hip_headers forebay::forebay
                  PROPERTIES ENVIRONMENT FOREBAY_OPTIONS=${options})

if(FOREBAY_OPENCL AND NOT FOREBAY_SANITIZE)
  add_test(NAME hip.opencl COMMAND forebay_hip_tests --gtest_filter=Transfers.*:VirtualMemory.*:Streams.*)
  set_tests_properties(hip.opencl PROPERTIES TIMEOUT 120
                       ENVIRONMENT "FOREBAY_OPTIONS=hip.backend=opencl;${FOREBAY_POCL_ENVIRONMENT}")
endif()

# install.Hip links and runs it. This target only tells the linter how to compile it.
add_library(forebay_hip_program OBJECT EXCLUDE_FROM_ALL program.cpp)
target_link_libraries(forebay_hip_program PRIVATE forebay_hip_headers)
