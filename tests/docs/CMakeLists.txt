# These check the manual, which a sanitizer does not change.
if(FOREBAY_SANITIZE)
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# add_docs_test(<module> <class> [<VARIABLE=value>...])
#
# Runs one class of a unittest module in this folder. It is reported as skipped if it skips.
function(add_docs_test module class)
  add_test(NAME docs.${class} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND Python3::Interpreter -B -m unittest --verbose ${module}.${class})
  set_tests_properties(docs.${class} PROPERTIES
    TIMEOUT 300 SKIP_REGULAR_EXPRESSION "OK \\(skipped=" ENVIRONMENT "${ARGN}")
endfunction()

add_docs_test(pages_test Links)
add_docs_test(pages_test Lists)
add_docs_test(samples_test Languages CC=${CMAKE_C_COMPILER})

# Each of these skips without the variable that names its tool.
if(FOREBAY_OPENCL)
  set(for_cpp CXX=${CMAKE_CXX_COMPILER} OPENCL_HEADERS=${FOREBAY_OPENCL_INCLUDE_DIR})
endif()
if(TARGET forebay_cuda_program)
  set(for_cuda CXX=${CMAKE_CXX_COMPILER} NVCC=${FOREBAY_NVCC})
endif()
if(TARGET forebay_pipes)
  set(for_opencl LIBRARY=$<TARGET_FILE:forebay> ${FOREBAY_POCL_ENVIRONMENT})
endif()
if(FOREBAY_BUILD_CLI)
  set(for_command COMMAND=$<TARGET_FILE:forebay_cli> ${FOREBAY_POCL_ENVIRONMENT})
endif()
if(FOREBAY_BUILD_CLI AND TARGET forebay_pipes AND TARGET forebay_hip)
  set(for_shell BUILD=${PROJECT_BINARY_DIR} CTEST=${CMAKE_CTEST_COMMAND} ${FOREBAY_POCL_ENVIRONMENT})
endif()
add_docs_test(samples_test Cpp ${for_cpp})
add_docs_test(samples_test Cuda ${for_cuda})
add_docs_test(samples_test OpenCl ${for_opencl})
add_docs_test(commands_test Command ${for_command})
add_docs_test(commands_test Shell ${for_shell})

# scripts/run takes PyTorch's figures from the manual.
if(FOREBAY_BUILD_CLI)
  add_test(NAME docs.Overview
           COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/benchmarks/python/overview.py $<TARGET_FILE:forebay_cli>)
endif()
