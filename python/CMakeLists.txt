# The Python package. It is a part of the main build, and also a project of its own for a Forebay that is built:
#
#   cmake -S python -B FOLDER -DFOREBAY_PREFIX=PREFIX && cmake --build FOLDER
#
# Either way it stages an importable package in this folder's build folder. A package is laid out as an install of
# Forebay (bin/, lib/, include/) with the modules beside them; in the staged one, those and the sources are links.
cmake_minimum_required(VERSION 3.25)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(forebay_python LANGUAGES C CXX)
  include(Prebuilt.cmake)
else()
  set(package_bin ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  set(package_lib ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  set(package_include ${PROJECT_SOURCE_DIR}/include)
endif()

find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.10 or later and its headers were not found. Install them (Debian: python3-dev; "
                      "Fedora: python3-devel), or name another interpreter with -DPython_EXECUTABLE=PATH.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir RESULT_VARIABLE no_nanobind
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(no_nanobind)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no nanobind. Run: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind REQUIRED CONFIG)

set(FOREBAY_PYTHON_STAGE ${CMAKE_CURRENT_BINARY_DIR} CACHE INTERNAL "What PYTHONPATH needs to import forebay")
set(FOREBAY_PYTHON_EXECUTABLE ${Python_EXECUTABLE} CACHE INTERNAL "The interpreter that it is built for")
set(package ${FOREBAY_PYTHON_STAGE}/forebay)

# Links are made afresh, so that a module that was deleted or renamed does not linger.
file(GLOB staged ${package}/*)
foreach(file IN LISTS staged)
  if(IS_SYMLINK ${file})
    file(REMOVE ${file})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS forebay/[_a-z]*)
list(FILTER modules EXCLUDE REGEX "__pycache__$")
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
foreach(folder bin lib include)
  file(CREATE_LINK ${package_${folder}} ${package}/${folder} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(FILES forebay/_startup/forebay.pth DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()

# Everything native in the package.
add_custom_target(forebay_python ALL)

# forebay_add_to_package(<target>): puts a library that links libforebay beside the modules, staged and in a wheel.
function(forebay_add_to_package target)
  target_link_libraries(${target} PRIVATE forebay::forebay)
  # For shared headers such as device/embedder.hpp, which are not installed.
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${FOREBAY_PYTHON_STAGE}/forebay BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/lib)
  # With a RUNPATH the loader would ignore the interpreter's RPATH. In a conda environment it would then take the
  # system's older libstdc++, and PyTorch could not be imported after Forebay.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  add_dependencies(forebay_python ${target})
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION .)
  endif()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp ../src/trace/output_*.cpp)
nanobind_add_module(forebay_extension NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN forebay ${sources})
set_target_properties(forebay_extension PROPERTIES OUTPUT_NAME _core)
# nodelete: queued functions and exported tensors point into it.
target_link_options(forebay_extension PRIVATE LINKER:-z,nodelete)
forebay_add_to_package(forebay_extension)
# nanobind's own sources are not held to this project's warnings, and -O3 only makes them slower to compile.
if(TARGET nanobind-static)
  target_compile_options(nanobind-static PRIVATE -w $<$<NOT:$<CONFIG:Debug>>:-O1>)
endif()

# Any other native part is a folder with a CMakeLists.txt of its own.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
