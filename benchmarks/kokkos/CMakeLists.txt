if(TARGET forebay_kokkos_program AND NOT FOREBAY_SANITIZE)
  add_executable(forebay_kokkos_benchmark views.cpp)
  target_link_libraries(forebay_kokkos_benchmark PRIVATE forebay::forebay forebay_kokkos_program)
endif()
