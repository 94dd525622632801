forebay_add_example(star_finder main.cpp LIBRARIES forebay_opencl_program ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT})
target_sources(example_star_finder PRIVATE pipeline.cpp reference.cpp sky.cpp)
add_dependencies(example_star_finder forebay_pipes)

# The device itself is then smaller than the program's two limits, so the pool and the pages compete for it.
add_test(NAME example.star_finder.small_device COMMAND example_star_finder)
set_tests_properties(example.star_finder.small_device PROPERTIES
  TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT "FOREBAY_OPTIONS=opencl.memory=4MiB;${FOREBAY_POCL_ENVIRONMENT}")

# The program carries its kernels, so it runs from any folder.
file(READ kernels.cl kernel_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.cl)
file(CONFIGURE OUTPUT kernels.cl.inc CONTENT "R\"cl(@kernel_source@)cl\"" @ONLY)
target_include_directories(example_star_finder PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
