# Compiles each target's C++ files of one folder as one unit. Most of a file's time goes to the standard headers, so this
# takes about a third as long. Groups by folder stay the same as files come and go.
#
# CMake's own UNITY_BUILD would leave out files with a lower optimisation level. Here they form units of their own, which
# go last, because the linker keeps the first copy that it sees of each inline function.
function(forebay_join_target target)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(build ${target} BINARY_DIR)
  get_target_property(sources ${target} SOURCES)
  set(kept "")
  foreach(name IN LISTS sources)
    cmake_path(ABSOLUTE_PATH name BASE_DIRECTORY ${folder} NORMALIZE OUTPUT_VARIABLE source)
    foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS SKIP_UNITY_BUILD_INCLUSION)
      get_property(${property} SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY ${property})
    endforeach()
    if(NOT source MATCHES "\\.cpp$" OR SKIP_UNITY_BUILD_INCLUSION OR COMPILE_DEFINITIONS OR
       NOT "${COMPILE_OPTIONS}" MATCHES "^(-O.)?$")
      list(APPEND kept ${name})
      continue()
    endif()
    cmake_path(GET source PARENT_PATH parent)
    cmake_path(RELATIVE_PATH parent BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${parent}${COMPILE_OPTIONS} group)
    string(APPEND text_of_${group} "#include \"${source}\"\n")
    set_property(SOURCE ${build}/${target}.dir/Unity/${group}.cxx TARGET_DIRECTORY ${target}
                 PROPERTY COMPILE_OPTIONS ${COMPILE_OPTIONS})
    if(COMPILE_OPTIONS)
      list(APPEND last ${group})
    else()
      list(APPEND groups ${group})
    endif()
  endforeach()

  list(APPEND groups ${last})
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    file(CONFIGURE OUTPUT ${build}/${target}.dir/Unity/${group}.cxx CONTENT "@text_of_${group}@" @ONLY)
    list(APPEND kept ${build}/${target}.dir/Unity/${group}.cxx)
  endforeach()
  if(groups)
    set_target_properties(${target} PROPERTIES SOURCES "${kept}" UNITY_BUILD OFF)
    # With the default of 40, GCC stops inlining in a large unit, even the comparison of a string_view.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=inline-unit-growth=80>)
  endif()
endfunction()

function(forebay_join_sources directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    forebay_join_target(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    forebay_join_sources(${child})
  endforeach()
endfunction()

forebay_join_sources(${PROJECT_SOURCE_DIR})
