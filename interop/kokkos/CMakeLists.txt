add_library(forebay_kokkos MODULE tool.cpp)
target_link_libraries(forebay_kokkos PRIVATE forebay::forebay)
# nodelete: the recording keeps a pointer to one of its functions.
target_link_options(forebay_kokkos PRIVATE LINKER:-z,nodelete)
set_target_properties(forebay_kokkos PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  INSTALL_RPATH $ORIGIN/.. LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/forebay)
add_dependencies(forebay_cli forebay_kokkos)
install(TARGETS forebay_kokkos LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/forebay)
