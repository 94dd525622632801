if(NOT TARGET forebay_cuda_stand_in)
  return()
endif()

# A program that links the stand-in, or has its folder in LD_LIBRARY_PATH, finds it when Forebay opens the driver.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
forebay_add_gtest(forebay_cuda_tests SOURCES ${sources} LIBRARIES forebay_test_support forebay_cuda_stand_in)
# It sets a macro that must come before its first include.
set_source_files_properties(per_thread_mode.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The CUDA side of the Python plug-ins needs no Python, so the sanitizer builds test it too.
set(plugin_sources cuda.cpp request.cpp)
list(TRANSFORM plugin_sources PREPEND ${PROJECT_SOURCE_DIR}/python/plugins/)
target_sources(forebay_cuda_tests PRIVATE ${plugin_sources})
target_include_directories(forebay_cuda_tests PRIVATE
  ${PROJECT_SOURCE_DIR}/interop ${PROJECT_SOURCE_DIR}/python/forebay/_shims ${PROJECT_SOURCE_DIR}/src)
if(TARGET forebay_cuda_toolkit_headers)
  target_sources(forebay_cuda_tests PRIVATE toolkit/resource_test.cpp)
  target_link_libraries(forebay_cuda_tests PRIVATE forebay_cuda_toolkit_headers)
endif()

set(on_stand_in LD_LIBRARY_PATH=${FOREBAY_CUDA_STAND_IN})
forebay_add_conformance(cuda_stand_in DEVICE cuda:0 ENVIRONMENT ${on_stand_in})
forebay_add_checked_conformance(cuda_stand_in DEVICE cuda:0 ENVIRONMENT ${on_stand_in})
forebay_add_conformance(cuda_stand_in_segments DEVICE cuda:0 ENVIRONMENT ${on_stand_in} CUDA_STAND_IN_PAGES=0)

if(TARGET forebay_cuda_program)
  forebay_compile_cuda(gpu_test toolkit/gpu_test.cu)
  forebay_compile_cuda(pipe_test toolkit/pipe_test.cu)
  forebay_add_gtest(forebay_gpu_tests SOURCES ${gpu_test} ${pipe_test}
                    LIBRARIES forebay_test_support forebay_cuda_program)
  set_target_properties(forebay_gpu_tests PROPERTIES LINKER_LANGUAGE CXX)
endif()

# What scripts/gpu-check runs.
if(FOREBAY_BUILD_CLI)
  add_custom_target(forebay_gpu_check DEPENDS forebay_cli forebay_conformance_tests)
  if(TARGET forebay_cuda_stand_in)
    add_dependencies(forebay_gpu_check forebay_cuda_stand_in)
  endif()
  if(TARGET forebay_cuda_program)
    add_dependencies(forebay_gpu_check forebay_gpu_tests example_cuda_kernels example_solver_cuda
                     forebay_cuda_benchmark)
  endif()
  add_test(NAME gpu_check.without_a_gpu COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check
           --binaries ${PROJECT_BINARY_DIR} --report ${CMAKE_CURRENT_BINARY_DIR}/gpu-check.txt)
  set_tests_properties(gpu_check.without_a_gpu PROPERTIES
    ENVIRONMENT "CUDA_VISIBLE_DEVICES=-1;${FOREBAY_POCL_ENVIRONMENT}" TIMEOUT 120
    PASS_REGULAR_EXPRESSION "skipped +conformance +there is no cuda:0.*the report is in" FAIL_REGULAR_EXPRESSION FAILED)
endif()
