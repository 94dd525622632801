# forebay_add_example(<name> <source> [LIBRARIES <target>...] [ENVIRONMENT <name=value>...])
#
# Builds bin/example_<name>, and runs it as a test. An example checks its own result: it exits with 0 if that is
# right, and with 77 if this machine lacks its device. A second test runs it in checked mode, which must find nothing,
# not even a leak.
function(forebay_add_example name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LIBRARIES;ENVIRONMENT")
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE forebay::forebay ${arg_LIBRARIES})
  add_test(NAME example.${name} COMMAND example_${name})
  set_tests_properties(example.${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT "${arg_ENVIRONMENT}")
  add_test(NAME example.${name}.checked COMMAND example_${name})
  set_tests_properties(example.${name}.checked PROPERTIES
    TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT "FOREBAY_OPTIONS=check=on,leaks=on;${arg_ENVIRONMENT}")
endfunction()

forebay_add_example(tour tour.cpp)
forebay_add_example(quick_start quick_start.cpp)
forebay_add_example(c_api c_api.c)
forebay_add_example(two_streams two_streams.cpp)
forebay_add_example(out_of_memory out_of_memory.cpp)
forebay_add_example(taking_turns taking_turns.cpp)
forebay_add_example(oversized_batch oversized_batch.cpp)
forebay_add_example(buffers buffers.cpp)
forebay_add_example(containers containers.cpp)
forebay_add_example(testing_with_sim testing_with_sim.cpp)
forebay_add_example(managed_memory managed_memory.cpp)
forebay_add_example(pipes pipes.cpp)
forebay_add_example(checked_mode checked_mode.cpp ENVIRONMENT FOREBAY_OPTIONS=check=on)
# It frees a block twice on purpose.
set_tests_properties(example.c_api.checked PROPERTIES
  PASS_REGULAR_EXPRESSION "double free: .*checked mode found 1 fault\n")
# It leaves out one record_use on purpose, and its blocks go with their pools.
set_tests_properties(example.testing_with_sim.checked PROPERTIES
  ENVIRONMENT FOREBAY_OPTIONS=check=on PASS_REGULAR_EXPRESSION "race: the free of .*checked mode found 1 fault\n")

if(FOREBAY_OPENCL)
  forebay_add_example(opencl_kernel opencl_kernel.cpp
                      LIBRARIES forebay_opencl_program ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT})
  forebay_add_example(solver_opencl solver_opencl.cpp
                      LIBRARIES forebay_opencl_program ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT})
endif()

if(FOREBAY_OPENCL AND TARGET forebay_pipes)
  forebay_add_example(pipes_opencl pipes_opencl.cpp
                      LIBRARIES forebay_opencl_program ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT})
  add_dependencies(example_pipes_opencl forebay_pipes)
  add_subdirectory(star_finder)
endif()

if(TARGET forebay_pipes)
  forebay_add_example(pipes_layer pipes_layer.cpp LIBRARIES ${FOREBAY_OPENCL_LIBRARY}
                      ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT} OPENCL_LAYERS=$<TARGET_FILE:forebay_pipes>)
  target_include_directories(example_pipes_layer SYSTEM PRIVATE ${FOREBAY_OPENCL_INCLUDE_DIR})
endif()

if(TARGET forebay_cuda_program)
  forebay_compile_cuda(cuda_kernels cuda_kernels.cu)
  forebay_add_example(cuda_kernels ${cuda_kernels} LIBRARIES forebay_cuda_program)
  forebay_compile_cuda(solver_cuda solver_cuda.cu)
  forebay_add_example(solver_cuda ${solver_cuda} LIBRARIES forebay_cuda_program)
  set_target_properties(example_cuda_kernels example_solver_cuda PROPERTIES LINKER_LANGUAGE CXX)
endif()

if(TARGET forebay_kokkos_program)
  forebay_add_example(kokkos kokkos.cpp LIBRARIES forebay_kokkos_program)
endif()

# tests/mpi runs it.
if(TARGET forebay_mpi_program)
  add_executable(example_mpi mpi.cpp)
  target_link_libraries(example_mpi PRIVATE forebay::forebay forebay_mpi_program)
endif()
