if(NOT FOREBAY_CUDA)
  return()
endif()

# It has the driver's name, so it is kept out of lib/, where programs look for libraries.
set(stand_in_folder ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(forebay_cuda_stand_in SHARED ${stand_in_sources})
set_target_properties(forebay_cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})
target_include_directories(forebay_cuda_stand_in SYSTEM PUBLIC ${FOREBAY_CUDA_INCLUDE_DIR})
target_compile_options(forebay_cuda_stand_in PRIVATE -O1)
find_package(Threads REQUIRED)
target_link_libraries(forebay_cuda_stand_in PRIVATE Threads::Threads)
