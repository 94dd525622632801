add_executable(forebay_buffer_benchmark handles.cpp)
target_link_libraries(forebay_buffer_benchmark PRIVATE forebay::forebay)

# An optional peer.
if(TARGET forebay_kokkos_program)
  target_link_libraries(forebay_buffer_benchmark PRIVATE forebay_kokkos_program)
  target_compile_definitions(forebay_buffer_benchmark PRIVATE FOREBAY_HAS_KOKKOS)
endif()
