add_executable(forebay_buffer_benchmark handles.cpp)
target_link_libraries(forebay_buffer_benchmark PRIVATE forebay::forebay)

# An optional peer: Debian's libtrilinos-kokkos-dev.
find_path(FOREBAY_KOKKOS_INCLUDE_DIR Kokkos_Core.hpp PATH_SUFFIXES trilinos)
find_library(FOREBAY_KOKKOS_LIBRARY trilinos_kokkoscore)
if(FOREBAY_KOKKOS_INCLUDE_DIR AND FOREBAY_KOKKOS_LIBRARY)
  target_include_directories(forebay_buffer_benchmark SYSTEM PRIVATE ${FOREBAY_KOKKOS_INCLUDE_DIR})
  target_link_libraries(forebay_buffer_benchmark PRIVATE ${FOREBAY_KOKKOS_LIBRARY})
  target_compile_definitions(forebay_buffer_benchmark PRIVATE FOREBAY_HAS_KOKKOS)
endif()
