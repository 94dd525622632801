if(NOT TARGET forebay_kokkos_program)
  return()
endif()

forebay_add_gtest(forebay_kokkos_tests SOURCES space_test.cpp LIBRARIES forebay::forebay forebay_kokkos_program)
# Kokkos::fence(), and Kokkos::fence(const std::string&) of later releases. Serial has no work to wait for.
target_link_options(forebay_kokkos_tests PRIVATE LINKER:--wrap=_ZN6Kokkos5fenceEv
  LINKER:--wrap=_ZN6Kokkos5fenceERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE)

if(TARGET forebay_cli)
  add_executable(forebay_kokkos_unchanged unchanged.cpp)
  target_link_libraries(forebay_kokkos_unchanged PRIVATE forebay_kokkos_program)
  target_compile_options(forebay_kokkos_unchanged PRIVATE -O0)

  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME kokkos.Tool WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND Python3::Interpreter -B -m unittest --verbose tool_test)
  set_tests_properties(kokkos.Tool PROPERTIES TIMEOUT 300 ENVIRONMENT "BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endif()
