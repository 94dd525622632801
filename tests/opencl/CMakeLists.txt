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
