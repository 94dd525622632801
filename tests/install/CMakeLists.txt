# These check the sources and the packaging, which a sanitizer does not change.
if(FOREBAY_SANITIZE)
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# Runs one class of a unittest module in this folder. Further arguments are for add_test.
function(add_python_test module class)
  add_test(NAME install.${class} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN}
           COMMAND Python3::Interpreter -B -m unittest --verbose ${module}.${class})
  set_property(TEST install.${class} PROPERTY ENVIRONMENT
    BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
    LIBDIR=${CMAKE_INSTALL_LIBDIR} VERSION=${PROJECT_VERSION} HAS_COMMAND=$<BOOL:${FOREBAY_BUILD_CLI}>)
endfunction()

file(GENERATE OUTPUT library_objects.txt CONTENT "$<JOIN:$<TARGET_OBJECTS:forebay_objects>,\n>")
add_python_test(layers_test Layers)
foreach(class Library Headers Consumers)
  add_python_test(install_test ${class})
  # Each install rewrites the manifest in the build folder.
  set_property(TEST install.${class} PROPERTY RESOURCE_LOCK install)
endforeach()

add_python_test(setup_test SetupWithoutRoot)
add_python_test(parts_test OptionalParts)
add_subdirectory(released)
if(FOREBAY_BUILD_CLI)
  add_python_test(released_test ReleasedTraces)
  add_python_test(deb_test Deb)
  set_property(TEST install.Deb PROPERTY RESOURCE_LOCK install)
endif()

# It builds the library once more, so it runs only with: ctest --build-config Slow
add_python_test(source_test FromSource CONFIGURATIONS Slow)
set_property(TEST install.FromSource PROPERTY TIMEOUT 1200)

if(FOREBAY_HIP AND FOREBAY_HIP_LIBRARY AND FOREBAY_BUILD_CLI)
  add_python_test(hip_test Hip)
  set_property(TEST install.Hip APPEND PROPERTY ENVIRONMENT
               HIP_HEADERS=${FOREBAY_HIP_INCLUDE_DIR} AMD_LIBRARY=${FOREBAY_HIP_LIBRARY})
  set_property(TEST install.Hip PROPERTY RESOURCE_LOCK install)
endif()

if(TARGET forebay_pipes AND FOREBAY_BUILD_CLI)
  add_python_test(layer_test PipeLayer)
  set_property(TEST install.PipeLayer APPEND PROPERTY ENVIRONMENT ${FOREBAY_POCL_ENVIRONMENT})
  set_property(TEST install.PipeLayer PROPERTY RESOURCE_LOCK install)
endif()
