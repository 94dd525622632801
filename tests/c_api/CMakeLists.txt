# What a C program needs to test itself, from strict C99. The conformance suite has the rest of the C API.
foreach(name inspection sim)
  set(target forebay_c_${name}_test)
  add_executable(${target} ${name}_test.c)
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE forebay::forebay)
  add_test(NAME c_api.${name} COMMAND ${target})
endforeach()
set_tests_properties(c_api.inspection PROPERTIES
  ENVIRONMENT FOREBAY_OPTIONS=device=sim:1,trace=inspection.csv TIMEOUT 120)
set_tests_properties(c_api.sim PROPERTIES ENVIRONMENT FOREBAY_OPTIONS=device=sim:0 TIMEOUT 120)
