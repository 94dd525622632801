# Adds `forebay report` to the command, with its page's files and the plotting library as strings.
option(FOREBAY_REQUIRE_DYGRAPHS "Fail without dygraphs, instead of building a report that has no timeline" OFF)
find_file(FOREBAY_DYGRAPHS dygraph.min.js PATH_SUFFIXES share/javascript/dygraphs
          DOC "dygraph.min.js of dygraphs 2, which draws the report's timeline")

# Sets `variable` to the files' joined text, and has a change to one of them reach the next build.
function(forebay_read_files variable)
  set(joined "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    string(APPEND joined "${text}\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

function(forebay_read_dygraphs)
  cmake_path(GET FOREBAY_DYGRAPHS PARENT_PATH folder)
  forebay_read_files(text ${FOREBAY_DYGRAPHS})
  string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" text "${text}")
  set(library "${text}" PARENT_SCOPE)

  # Where Debian and the project's own archive keep it. The script's first line names the licence too.
  set(licence "" PARENT_SCOPE)
  foreach(notice ${folder}/../../doc/libjs-dygraphs/copyright ${folder}/../LICENSE.txt ${folder}/LICENSE.txt)
    if(EXISTS ${notice})
      forebay_read_files(text ${notice})
      set(licence "${text}" PARENT_SCOPE)
      install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME dygraphs-copyright)
      return()
    endif()
  endforeach()
  message(WARNING "Before you pass this build on, put dygraphs' LICENSE.txt in ${folder} and build again.")
endfunction()

function(forebay_embed_page output)
  set(page ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/page)
  set(scripts format dom model table plot marks timeline address_map flame roles moment totals ranks main)
  list(TRANSFORM scripts REPLACE ".+" "${page}/\\0.js")
  forebay_read_files(head ${page}/head.html)
  string(STRIP "${head}" head)
  forebay_read_files(html ${page}/page.html)
  forebay_read_files(style ${page}/theme.css ${page}/page.css)
  forebay_read_files(script ${scripts})

  set(advice "Install Debian's libjs-dygraphs, or set FOREBAY_DYGRAPHS to the path of dygraph.min.js.")
  set(library "")
  set(licence "")
  if(FOREBAY_DYGRAPHS)
    forebay_read_dygraphs()
  elseif(FOREBAY_REQUIRE_DYGRAPHS)
    message(FATAL_ERROR "dygraphs was not found. ${advice}")
  else()
    message(WARNING "dygraphs was not found, so the pages of `forebay report` will have no timeline. ${advice}")
  endif()
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/assets.cpp.in ${output} @ONLY)
endfunction()

forebay_embed_page(${CMAKE_CURRENT_BINARY_DIR}/report/assets.cpp)
file(GLOB report_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(forebay_cli_parts PRIVATE ${report_sources} ${CMAKE_CURRENT_BINARY_DIR}/report/assets.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/report/assets.cpp
  PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
# These run once, and take several times as long to compile when optimised. Options would keep them from being joined.
if(NOT FOREBAY_UNITY)
  set_source_files_properties(report/advice.cpp report/comparison.cpp report/failure_finding.cpp report/findings.cpp
    report/report.cpp report/role_findings.cpp report/text.cpp report/to_json.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
