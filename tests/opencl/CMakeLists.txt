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
               launch_test.cpp managed_test.cpp textures_test.cpp)
target_link_libraries(forebay_opencl_tests PRIVATE forebay_test_support forebay_opencl_program GTest::gtest_main)
add_test(NAME opencl.kernels COMMAND forebay_opencl_tests)

# The library looks for the pipe layer beside itself, so here it finds none.
set(lone_folder ${CMAKE_CURRENT_BINARY_DIR}/without_pipes)
file(MAKE_DIRECTORY ${lone_folder})
add_custom_command(TARGET forebay_opencl_tests POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                   $<TARGET_FILE:forebay> ${lone_folder}/$<TARGET_SONAME_FILE_NAME:forebay>)
add_test(NAME opencl.without_pipes COMMAND forebay_opencl_tests --gtest_filter=OpenClLaunch.*)
set_tests_properties(opencl.without_pipes PROPERTIES TIMEOUT 600
  ENVIRONMENT "${FOREBAY_POCL_ENVIRONMENT};LD_LIBRARY_PATH=${lone_folder};FOREBAY_TEST_WITHOUT_PIPES=1")

add_executable(forebay_opencl_c_test c_api_test.c)
target_link_libraries(forebay_opencl_c_test PRIVATE forebay_opencl_program)
add_test(NAME opencl.c_api COMMAND forebay_opencl_c_test)

set_tests_properties(opencl.kernels opencl.c_api PROPERTIES ENVIRONMENT "${FOREBAY_POCL_ENVIRONMENT}" TIMEOUT 600)
