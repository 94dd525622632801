# The CUDA back end. Only the driver's headers are needed to build: the driver is opened at run time.
option(FOREBAY_CUDA "Build the CUDA back end" ON)

set(cuda_left_out ${PROJECT_SOURCE_DIR}/src/backend/cuda/left_out.cpp)
if(NOT FOREBAY_CUDA)
  target_sources(forebay_objects PRIVATE ${cuda_left_out})
  return()
endif()

set(cuda_prefixes ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_PATH})
find_program(FOREBAY_NVCC nvcc HINTS ${cuda_prefixes} PATHS /usr/local/cuda PATH_SUFFIXES bin
             DOC "nvcc, for the tests and examples that have kernels; OFF leaves them out")
if(FOREBAY_NVCC)
  file(REAL_PATH ${FOREBAY_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  list(APPEND cuda_prefixes ${nvcc_folder}/..)
endif()

# Headers before 12.0 lack functions that the back end calls. Debian 12's own toolkit is such a one.
function(forebay_check_cuda_headers result folder)
  file(STRINGS ${folder}/cudaTypedefs.h found REGEX "PFN_cuStreamGetId_v12000" LIMIT_COUNT 1)
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# The last hint is where scripts/setup puts NVIDIA's wheel.
find_path(FOREBAY_CUDA_INCLUDE_DIR cudaTypedefs.h VALIDATOR forebay_check_cuda_headers PATH_SUFFIXES include
          HINTS ${cuda_prefixes} /usr/local/cuda ${PROJECT_SOURCE_DIR}/build/deps/nvidia/cu13
          DOC "The folder that holds cuda.h and cudaTypedefs.h")
if(NOT FOREBAY_CUDA_INCLUDE_DIR)
  message(FATAL_ERROR "The headers of CUDA 12.0 or later were not found. Run scripts/setup, or set CUDA_PATH to a "
                      "toolkit, or leave the back end out with -DFOREBAY_CUDA=OFF.")
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cpp)
list(REMOVE_ITEM cuda_sources ${cuda_left_out})
target_sources(forebay_objects PRIVATE ${cuda_sources})
target_include_directories(forebay_objects SYSTEM PRIVATE ${FOREBAY_CUDA_INCLUDE_DIR})
