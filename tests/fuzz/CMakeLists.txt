# scripts/fuzz builds this folder as a project of its own, with Clang's libFuzzer. In the main build its
# sources are only listed, so that clang-tidy knows them.
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(forebay_fuzz CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(FOREBAY_FUZZ_SECONDS 8 CACHE STRING "How long each run lasts")
  enable_testing()
  # RapidJSON adds to a null pointer before its first allocation.
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize=pointer-overflow
                      -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=fuzzer,address,undefined)
endif()
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

# forebay_add_fuzzer(<name> <harness> <source under test>...): the harness defines LLVMFuzzerTestOneInput.
function(forebay_add_fuzzer name harness)
  if(FOREBAY_FUZZ_SECONDS)
    add_executable(${name} ${harness} ${ARGN})
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${harness})
  endif()
  target_include_directories(${name} PRIVATE ${root}/include ${root}/tests)
endfunction()

# forebay_add_fuzz_run(<run> <fuzzer> <seed file>...): its corpus is kept in build/fuzz/corpus/<run>.
function(forebay_add_fuzz_run run fuzzer)
  if(FOREBAY_FUZZ_SECONDS)
    file(COPY ${ARGN} DESTINATION corpus/${run})
    add_test(NAME ${run} COMMAND ${fuzzer} corpus/${run} -max_total_time=${FOREBAY_FUZZ_SECONDS} -max_len=16384
             -timeout=30 -rss_limit_mb=2048 -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${run}-)
    math(EXPR timeout "${FOREBAY_FUZZ_SECONDS} + 300")
    set_tests_properties(${run} PROPERTIES TIMEOUT ${timeout})
  endif()
endfunction()

file(GLOB readers CONFIGURE_DEPENDS ${root}/cli/trace/*.cpp)
forebay_add_fuzzer(fuzz_traces traces.cpp ${readers} ${root}/cli/output/format.cpp ${root}/cli/output/words.cpp)
set_source_files_properties(${root}/cli/output/format.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O0;-fno-sanitize=fuzzer,undefined")
target_include_directories(fuzz_traces PRIVATE ${root}/cli)
target_link_libraries(fuzz_traces PRIVATE ${root}/build/release/lib/libforebay.so csv z)
set(seeds ${root}/tests/cli/traces)
forebay_add_fuzz_run(own fuzz_traces ${seeds}/own.csv)
forebay_add_fuzz_run(rmm fuzz_traces ${seeds}/rmm.csv)
forebay_add_fuzz_run(lifetimes fuzz_traces ${seeds}/lifetimes.csv)
forebay_add_fuzz_run(snapshot fuzz_traces ${seeds}/snapshot.pickle)
forebay_add_fuzz_run(profile fuzz_traces ${seeds}/profile_gpus.json ${seeds}/profile.json.gz)
forebay_add_fuzz_run(umpire fuzz_traces ${seeds}/umpire.stats)
forebay_add_fuzz_run(kokkos fuzz_traces ${seeds}/kokkos.mem_events)

set(layer ${root}/interop/opencl_layer)
file(GLOB rewriter CONFIGURE_DEPENDS ${layer}/source/*.cpp)
list(REMOVE_ITEM rewriter ${layer}/source/prelude.cpp)
forebay_add_fuzzer(fuzz_kernels kernels.cpp ${rewriter})
target_include_directories(fuzz_kernels PRIVATE ${layer})
target_compile_definitions(fuzz_kernels PRIVATE PREPROCESSOR="${root}/build/release/lib/forebay/forebay-preprocess")
file(GLOB seeds ${root}/tests/opencl_layer/kernels/*)
forebay_add_fuzz_run(kernel_source fuzz_kernels ${seeds})
forebay_add_fuzz_run(kernel_tokens fuzz_kernels ${seeds})
if(FOREBAY_FUZZ_SECONDS)
  set_tests_properties(kernel_tokens PROPERTIES ENVIRONMENT FOREBAY_FUZZ_TOKENS=1)
endif()
