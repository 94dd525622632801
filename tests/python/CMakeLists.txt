if(FOREBAY_SANITIZE)
  return()
endif()
if(NOT FOREBAY_PYTHON)
  add_test(NAME python COMMAND ${CMAKE_COMMAND} -E echo "The package is not built; run scripts/setup --python")
  set_property(TEST python PROPERTY SKIP_REGULAR_EXPRESSION "not built")
  return()
endif()

add_executable(forebay_copy_order copy_order.cpp)
target_link_libraries(forebay_copy_order PRIVATE forebay::forebay)

# Each file is a CTest entry, and so a process of its own. One whose tests all skip is reported as skipped.
file(GLOB files CONFIGURE_DEPENDS *_test.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/(.*)_test.py" "python.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${FOREBAY_PYTHON_EXECUTABLE} -m pytest ${file})
  set_tests_properties(${name} PROPERTIES
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in " ENVIRONMENT "PYTHONPATH=${FOREBAY_PYTHON_STAGE};${FOREBAY_POCL_ENVIRONMENT}")
endforeach()
