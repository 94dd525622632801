if(NOT TARGET forebay_cli)
  return()
endif()
find_package(nlohmann_json 3.10 REQUIRED CONFIG)

add_library(forebay_cli_faulty_pool MODULE faulty_pool.c)
target_compile_definitions(forebay_cli_faulty_pool PRIVATE _GNU_SOURCE)
target_link_libraries(forebay_cli_faulty_pool PRIVATE forebay::forebay ${CMAKE_DL_LIBS})
set_target_properties(forebay_cli_faulty_pool PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

forebay_add_gtest(forebay_cli_tests SOURCES command_test.cpp formats_test.cpp neighbours_test.cpp reader_test.cpp replay_test.cpp
                  kokkos_events_test.cpp row_order_test.cpp saved_files_test.cpp
                  LIBRARIES forebay_cli_parts nlohmann_json::nlohmann_json)
add_dependencies(forebay_cli_tests forebay_cli forebay_cli_faulty_pool)
target_compile_definitions(forebay_cli_tests PRIVATE
  FOREBAY_TRACES="${PROJECT_SOURCE_DIR}/benchmarks/traces" FOREBAY_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/traces"
  FOREBAY_COMMAND="$<TARGET_FILE:forebay_cli>" FOREBAY_FAULTY_POOL="$<TARGET_FILE:forebay_cli_faulty_pool>")

forebay_add_gtest(forebay_report_tests SOURCES compare_test.cpp report_evidence_test.cpp report_findings_test.cpp
                  report_page_test.cpp report_roles_test.cpp
                  LIBRARIES nlohmann_json::nlohmann_json)
add_dependencies(forebay_report_tests forebay_cli)
target_compile_definitions(forebay_report_tests PRIVATE
  FOREBAY_TRACES="${PROJECT_SOURCE_DIR}/benchmarks/traces" FOREBAY_COMMAND="$<TARGET_FILE:forebay_cli>")
