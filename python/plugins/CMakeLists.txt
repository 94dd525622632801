# What other libraries call as their allocators. It is the extension module forebay._plugin_core, and also a shared
# library that the PyTorch shims link by its soname.
file(GLOB sources CONFIGURE_DEPENDS *.cpp *.c)
add_library(forebay_plugins SHARED ${sources})
# It reads the interpreter's frames, so a wheel has one for each version of Python.
set_target_properties(forebay_plugins PROPERTIES SUFFIX ${NB_SUFFIX}
  C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(forebay_plugins PRIVATE ../forebay/_shims)
find_path(FOREBAY_UTFCPP_HEADERS utf8cpp/utf8.h REQUIRED)
target_include_directories(forebay_plugins SYSTEM PRIVATE ${FOREBAY_UTFCPP_HEADERS})
target_compile_options(forebay_plugins PRIVATE -fno-plt)
target_link_libraries(forebay_plugins PRIVATE Python::Module ${CMAKE_DL_LIBS})
# nodelete: arrays point into it until the process ends.
target_link_options(forebay_plugins PRIVATE LINKER:-z,nodelete)
forebay_add_to_package(forebay_plugins)

set_target_properties(forebay_plugins PROPERTIES PREFIX "" OUTPUT_NAME _plugin_core)
nanobind_build_library(nanobind-static AS_SYSINCLUDE)
target_link_libraries(forebay_plugins PRIVATE nanobind-static)
# In the domain of _core, which translates its exceptions.
target_compile_definitions(forebay_plugins PRIVATE NB_DOMAIN=forebay)
