# Unit tests link the library's objects, so they reach its internals. They compile the checks that they use,
# since forebay_test_support would bring in a second copy of the library.
file(GLOB unit_sources CONFIGURE_DEPENDS base/*.cpp backend/*.cpp device/*.cpp pool/*.cpp)
if(unit_sources)
  forebay_add_gtest(forebay_unit_tests SOURCES ${unit_sources} support/checks.cpp LIBRARIES forebay_objects)
  forebay_add_unpoisoned(units forebay_unit_tests FastPaths.*:SteadyState.*)
endif()

# Any other suite is a folder with a CMakeLists.txt of its own.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
