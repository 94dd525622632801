# It limits its own address space, which no sanitizer can live with, and nearly all of its code is clang's.
# With the same flags in every build, it is compiled once for all of them where there is a ccache.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
set(CMAKE_CXX_FLAGS_${configuration} "")

add_executable(forebay_preprocess main.cpp clang.cpp)
set_source_files_properties(main.cpp clang.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(forebay_preprocess PROPERTIES
  OUTPUT_NAME forebay-preprocess RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/forebay)
target_include_directories(forebay_preprocess PRIVATE ..)
target_include_directories(forebay_preprocess SYSTEM PRIVATE ${llvm_headers})
target_compile_definitions(forebay_preprocess PRIVATE NDEBUG)
target_compile_options(forebay_preprocess PRIVATE -Wall -fno-rtti -ffunction-sections)

foreach(name clangLex clangBasic LLVMFrontendOpenMP LLVMCore LLVMBinaryFormat LLVMTargetParser LLVMSupport LLVMDemangle)
  target_link_libraries(forebay_preprocess PRIVATE ${llvm_libraries}/lib${name}.a)
endforeach()
find_package(Threads REQUIRED)
target_link_libraries(forebay_preprocess PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Dropping what is not called also drops the need for the libraries that the rest of LLVM links.
target_link_options(forebay_preprocess PRIVATE LINKER:--gc-sections LINKER:--strip-all)
if(FOREBAY_MANYLINUX)
  target_sources(forebay_preprocess PRIVATE ${PROJECT_SOURCE_DIR}/cmake/manylinux/for_llvm.c)
endif()
install(TARGETS forebay_preprocess RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR}/forebay)
