if(NOT FOREBAY_OPENCL)
  return()
endif()

# It has the loader's name, so a program that links it, or has its folder in LD_LIBRARY_PATH, gets it instead.
set(stand_in_folder ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
add_library(forebay_opencl_stand_in SHARED stand_in/commands.cpp stand_in/driver.cpp stand_in/objects.cpp)
set_target_properties(forebay_opencl_stand_in PROPERTIES
  OUTPUT_NAME OpenCL SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})
target_include_directories(forebay_opencl_stand_in SYSTEM PUBLIC ${FOREBAY_OPENCL_INCLUDE_DIR})
target_compile_options(forebay_opencl_stand_in PRIVATE -O0)

forebay_add_gtest(forebay_opencl_stand_in_tests PREFIX opencl. SOURCES discovery_test.cpp strict_driver_test.cpp
                  LIBRARIES forebay_test_support forebay_opencl_stand_in)
forebay_add_conformance(opencl_stand_in DEVICE opencl:0 ENVIRONMENT LD_LIBRARY_PATH=${stand_in_folder})
forebay_add_checked_conformance(opencl_stand_in DEVICE opencl:0 ENVIRONMENT LD_LIBRARY_PATH=${stand_in_folder})

# PoCL loads LLVM and compiles kernels, so the cases that use it share a process.
forebay_add_conformance(opencl DEVICE opencl:0 ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT})

add_executable(forebay_opencl_tests arguments_test.cpp arrays_test.cpp kernels_test.cpp wrapping_test.cpp
               managed_test.cpp textures_test.cpp)
target_link_libraries(forebay_opencl_tests PRIVATE forebay_test_support forebay_opencl_program GTest::gtest_main)
add_test(NAME opencl.kernels COMMAND forebay_opencl_tests)

add_executable(forebay_opencl_c_test c_api_test.c)
target_link_libraries(forebay_opencl_c_test PRIVATE forebay_opencl_program)
add_test(NAME opencl.c_api COMMAND forebay_opencl_c_test)

set_tests_properties(opencl.kernels opencl.c_api PROPERTIES ENVIRONMENT "${FOREBAY_POCL_ENVIRONMENT}" TIMEOUT 600)
