# Decides whether this build has the Python package, and for which interpreter.
set(FOREBAY_PYTHON OFF CACHE STRING
    "Build the Python package: ON, OFF, or AUTO for once that scripts/setup --python has made its environment")

if(FOREBAY_PYTHON STREQUAL "AUTO")
  # A glob, so that the build configures itself again when the environment appears.
  file(GLOB python_is_set_up CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/build/deps/python/installe[d])
  if(NOT python_is_set_up)
    set(FOREBAY_PYTHON OFF)
  elseif(NOT Python_EXECUTABLE)
    set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/build/deps/python/bin/python)
  endif()
endif()

# An interpreter that was built without a sanitizer cannot load a library that has one.
if(FOREBAY_SANITIZE)
  set(FOREBAY_PYTHON OFF)
endif()

if(FOREBAY_PYTHON)
  add_subdirectory(python)
endif()
