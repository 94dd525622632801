find_package(CLI11 2 REQUIRED CONFIG)
find_package(fmt 9 REQUIRED)
find_package(Threads REQUIRED)
# Static where the system has them so, in order that the command can be carried to another machine.
find_library(FOREBAY_ZLIB_LIBRARY NAMES libz.a z REQUIRED)
find_library(FOREBAY_CSV_LIBRARY NAMES libcsv.a csv REQUIRED)
find_path(FOREBAY_ZLIB_HEADERS zlib.h REQUIRED)
find_path(FOREBAY_CSV_HEADERS csv.h REQUIRED)
find_path(FOREBAY_RAPIDJSON_HEADERS rapidjson/reader.h REQUIRED)
get_target_property(fmt_headers fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)

# All but main() is a library of its own, so that tests can reach it.
file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp compare/*.cpp output/*.cpp replay/*.cpp trace/*.cpp)
add_library(forebay_cli_parts STATIC ${sources} arguments.cpp convert.cpp info.cpp install_paths.cpp layer_check.cpp run.cpp)
target_sources(forebay_cli_parts PRIVATE dry_run.cpp)
target_sources(forebay_cli_parts PRIVATE ../src/trace/output_file.cpp ../src/trace/output_rules.cpp)
target_include_directories(forebay_cli_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(forebay_cli_parts SYSTEM PRIVATE
  ${fmt_headers} ${FOREBAY_ZLIB_HEADERS} ${FOREBAY_CSV_HEADERS} ${FOREBAY_RAPIDJSON_HEADERS})
target_link_libraries(forebay_cli_parts
  PUBLIC forebay::forebay
  PRIVATE CLI11::CLI11 ${FOREBAY_ZLIB_LIBRARY} ${FOREBAY_CSV_LIBRARY}
          Threads::Threads ${CMAKE_DL_LIBS})
# The pool is then called as its peers are, through one pointer.
target_compile_options(forebay_cli_parts PRIVATE -fno-plt)
include(report/Report.cmake)
# These run once, and take several times as long to compile when optimised.
set_source_files_properties(
  arguments.cpp convert.cpp dry_run.cpp info.cpp install_paths.cpp layer_check.cpp run.cpp
  bench/bench.cpp bench/targets.cpp compare/compare.cpp compare/difference.cpp compare/forms.cpp
  output/json.cpp output/output_file.cpp output/table.cpp output/text.cpp
  report/advice.cpp report/comparison.cpp report/failure_finding.cpp report/findings.cpp report/report.cpp
  report/role_findings.cpp report/text.cpp report/to_json.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(forebay_cli main.cpp)
# In the archive's order, so that the optimised copy of each inline function is the one that is kept.
target_link_libraries(forebay_cli PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,forebay_cli_parts>)
file(RELATIVE_PATH library_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(forebay_cli PROPERTIES OUTPUT_NAME forebay INSTALL_RPATH $ORIGIN/${library_from_bin})
install(TARGETS forebay_cli)

# The command finds the recorded traces at the same place beside it, in the build tree and in an install.
set(trace_folder ${PROJECT_SOURCE_DIR}/benchmarks/traces)
file(GLOB_RECURSE traces CONFIGURE_DEPENDS RELATIVE ${trace_folder} ${trace_folder}/*.csv.gz)
file(RELATIVE_PATH traces_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/forebay/traces)
target_compile_definitions(forebay_cli_parts PRIVATE
  FOREBAY_TRACES_FROM_BIN="${traces_from_bin}" FOREBAY_LIBRARY_FROM_BIN="${library_from_bin}")
foreach(trace IN LISTS traces)
  configure_file(${trace_folder}/${trace} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${traces_from_bin}/${trace} COPYONLY)
endforeach()
install(DIRECTORY ${trace_folder} DESTINATION ${CMAKE_INSTALL_DATADIR}/forebay FILES_MATCHING PATTERN "*.csv.gz")
