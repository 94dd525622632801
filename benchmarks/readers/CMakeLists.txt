if(TARGET forebay_cli_parts)
  add_executable(forebay_read_benchmark read_once.cpp)
  target_link_libraries(forebay_read_benchmark PRIVATE forebay_cli_parts)
endif()
