# The first release's examples, and the samples of its manual, against today's build. That release's own CMake files and
# tests run them, under the names released.*. They are an archive so that no refactoring can mend them along with the
# library, and so that a clone needs no history:
#
#   git archive bb009bf README.md 'docs/*.md' examples tests/docs tests/python/{manual_test.py,programs.py,pytest.ini}
set(release ${CMAKE_CURRENT_BINARY_DIR}/0.1.0)
set(archive ${CMAKE_CURRENT_SOURCE_DIR}/manual-0.1.0.tar.gz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${release})
foreach(folder benchmarks include scripts tests/cli)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${release}/${folder} SYMBOLIC)
endforeach()

foreach(folder examples examples/star_finder tests/docs)
  file(READ ${release}/${folder}/CMakeLists.txt text)
  string(REGEX REPLACE "(example[._]|docs\\.)" "released.\\1" text "${text}")
  # Links and lists are about the pages, and promise a program nothing.
  string(REGEX REPLACE "add_docs_test\\(pages_test [A-Za-z]+\\)" "" text "${text}")
  file(WRITE ${release}/${folder}/CMakeLists.txt "${text}")
endforeach()

add_compile_options(-O0)
add_subdirectory(${release}/examples examples)
add_subdirectory(${release}/tests/docs docs)

if(FOREBAY_PYTHON)
  add_test(NAME released.python.manual COMMAND ${FOREBAY_PYTHON_EXECUTABLE} -m pytest ${release}/tests/python/manual_test.py)
  set_property(TEST released.python.manual PROPERTY ENVIRONMENT PYTHONPATH=${FOREBAY_PYTHON_STAGE} ${FOREBAY_POCL_ENVIRONMENT})
endif()
