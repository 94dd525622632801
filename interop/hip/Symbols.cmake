# forebay_mirror_symbols(<library> <version script> <C source>)
#
# Writes a version script that gives each HIP function the version that it has in AMD's library, and a weak
# definition of each that refuses the call. So any program loads, even one that binds every symbol at start.
function(forebay_mirror_symbols library version_script source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
  execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${library} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T (__hip|hip|_Z[A-Z0-9]+hip)[A-Za-z0-9_]+@@hip_[0-9.]+" symbols "${table}")
  if(NOT symbols)
    message(FATAL_ERROR "${CMAKE_NM} shows no versioned HIP function in ${library}. Set FOREBAY_HIP_LIBRARY to "
                        "AMD's libamdhip64.so, or leave the HIP runtime out with -DFOREBAY_HIP=OFF.")
  endif()
  # HIP 5.2 declares it, and 5.3 was the first to export it.
  if(NOT symbols MATCHES " hipLaunchHostFunc@")
    list(APPEND symbols " T hipLaunchHostFunc@@hip_5.3")
  endif()

  set(definitions "int forebay_hip_refuse(const char* name);\n")
  set(versions "")
  foreach(symbol IN LISTS symbols)
    string(REGEX MATCH "T (.+)@@(.+)" symbol "${symbol}")
    set(name ${CMAKE_MATCH_1})
    list(APPEND versions ${CMAKE_MATCH_2})
    string(APPEND names_${CMAKE_MATCH_2} "    ${name};\n")
    string(APPEND definitions "__attribute__((weak)) int ${name}(void) { return forebay_hip_refuse(__func__); }\n")
  endforeach()
  list(REMOVE_DUPLICATES versions)
  list(SORT versions COMPARE NATURAL)

  set(script "")
  set(ending "  local: *;\n}")
  foreach(version IN LISTS versions)
    string(APPEND script "${version} {\n  global:\n${names_${version}}${ending};\n")
    set(ending "} ${version}")
  endforeach()
  file(CONFIGURE OUTPUT ${version_script} CONTENT "${script}" @ONLY)
  file(CONFIGURE OUTPUT ${source} CONTENT "${definitions}" @ONLY)
endfunction()
