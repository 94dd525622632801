if(NOT TARGET forebay_mpi_program OR NOT TARGET forebay_cli)
  return()
endif()

add_executable(forebay_mpi_exchange exchange.cpp)
target_link_libraries(forebay_mpi_exchange PRIVATE forebay::forebay forebay_mpi_program)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME mpi.TwoRanks WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
         COMMAND Python3::Interpreter -B -m unittest --verbose ranks_test)
set_tests_properties(mpi.TwoRanks PROPERTIES
  TIMEOUT 600 PROCESSORS 2 ENVIRONMENT "BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};MPIRUN=${FOREBAY_MPIRUN}")
