# The stand-in for the CUDA driver and runtime. It has the driver's name, so it gets a folder of its own.
file(STRINGS ${FOREBAY_CUDA_INCLUDE_DIR}/cudaTypedefs.h found REGEX "PFN_cuCtxRecordEvent_v12050" LIMIT_COUNT 1)
if(NOT found)
  message(STATUS "The CUDA headers are older than 12.5: leaving out the mock driver, dry runs, and the tests that run on it")
  return()
endif()

set(FOREBAY_CUDA_STAND_IN ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/forebay/cuda CACHE INTERNAL "Its folder")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(forebay_cuda_stand_in SHARED ${sources})
set_target_properties(forebay_cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${FOREBAY_CUDA_STAND_IN})
target_include_directories(forebay_cuda_stand_in PRIVATE .)
target_include_directories(forebay_cuda_stand_in SYSTEM PUBLIC ${FOREBAY_CUDA_INCLUDE_DIR})
# The C library frees a loaded library's other thread-local blocks under a lock that ThreadSanitizer cannot see.
target_compile_options(forebay_cuda_stand_in PRIVATE -ftls-model=initial-exec -fno-semantic-interposition -O1)
find_package(Threads REQUIRED)
target_link_libraries(forebay_cuda_stand_in PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(forebay_cuda_stand_in PRIVATE LINKER:-Bsymbolic-functions)

# `forebay run --dry-gpu` finds its modules beside the library, in the build tree and in an install.
set(installed ${CMAKE_INSTALL_LIBDIR}/forebay/cuda)
install(TARGETS forebay_cuda_stand_in LIBRARY DESTINATION ${installed} NAMELINK_SKIP)
file(MAKE_DIRECTORY ${FOREBAY_CUDA_STAND_IN}/python)
foreach(package cuda_stand_in forebay_dry_run)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${package} ${FOREBAY_CUDA_STAND_IN}/python/${package} SYMBOLIC)
  install(DIRECTORY ${package} DESTINATION ${installed}/python FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
endforeach()
