if(NOT TARGET forebay_cuda_program OR NOT TARGET forebay_cli_parts)
  return()
endif()

add_executable(forebay_cuda_benchmark traces.cpp)
target_link_libraries(forebay_cuda_benchmark PRIVATE forebay_cuda_program forebay_cli_parts)
