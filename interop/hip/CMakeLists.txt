find_path(FOREBAY_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include
          DOC "The folder that holds hip/hip_runtime_api.h")
find_library(FOREBAY_HIP_LIBRARY amdhip64 HINTS ${FOREBAY_HIP_INCLUDE_DIR}/../lib
             DOC "AMD's libamdhip64, from which only the names and versions of symbols are read")
if(NOT FOREBAY_HIP_INCLUDE_DIR OR NOT FOREBAY_HIP_LIBRARY)
  message(FATAL_ERROR "HIP's headers and library were not found. Run scripts/setup or install them (Debian: "
                      "libamdhip64-dev), or leave the HIP runtime out with -DFOREBAY_HIP=OFF.")
endif()

file(STRINGS ${FOREBAY_HIP_INCLUDE_DIR}/hip/hip_version.h major REGEX "define HIP_VERSION_MAJOR")
string(REGEX MATCH "[0-9]+" major "${major}")

include(Symbols.cmake)
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set(refusals ${CMAKE_CURRENT_BINARY_DIR}/refusals.c)
forebay_mirror_symbols(${FOREBAY_HIP_LIBRARY} ${version_script} ${refusals})

add_library(forebay_hip_headers INTERFACE)
target_include_directories(forebay_hip_headers SYSTEM INTERFACE ${FOREBAY_HIP_INCLUDE_DIR})
target_compile_definitions(forebay_hip_headers INTERFACE __HIP_PLATFORM_AMD__)
# C callers may pass any int as an enumeration, and are owed an error code for it.
target_compile_options(forebay_hip_headers INTERFACE -Wno-deprecated-declarations)
if(FOREBAY_SANITIZE)
  target_compile_options(forebay_hip_headers INTERFACE -fno-sanitize=enum)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(forebay_hip SHARED ${sources} ${refusals})
set_target_properties(forebay_hip PROPERTIES
  OUTPUT_NAME amdhip64 SOVERSION ${major} LINK_DEPENDS ${version_script} INSTALL_RPATH $ORIGIN/../..
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/forebay/hip)
target_include_directories(forebay_hip PRIVATE ${PROJECT_SOURCE_DIR}/src/adapters)
# These are checks of arguments, which a higher level only makes slower to compile.
target_compile_options(forebay_hip PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(forebay_hip PRIVATE forebay::forebay forebay_hip_headers)
# nodelete: queued functions and thread-exit hooks would outlive a dlclose.
target_link_options(forebay_hip PRIVATE
  LINKER:--version-script=${version_script} LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
install(TARGETS forebay_hip LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/forebay/hip)
