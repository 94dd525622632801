# Installs the licence notices of what is compiled into the binaries, as Debian's packages give them.
# cli/report/Report.cmake installs that of dygraphs, which each page carries too.

# forebay_install_notice(<name> <Debian package>)
function(forebay_install_notice name package)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  if(EXISTS ${notice})
    install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME ${name}-copyright)
  else()
    set_property(GLOBAL APPEND PROPERTY forebay_missing_notices ${name})
  endif()
endfunction()

forebay_install_notice(fmt libfmt-dev)

if(FOREBAY_HAS_BACKTRACE)
  # Its notice is the comment at the top of its header.
  get_directory_property(header DIRECTORY ${PROJECT_SOURCE_DIR}/src DEFINITION backtrace_header)
  file(READ ${header} text)
  string(FIND "${text}" "*/" end)
  string(SUBSTRING "${text}" 0 ${end} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/package/libbacktrace-copyright CONTENT "@text@*/\n" @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/libbacktrace-copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
endif()

if(TARGET forebay_cli)
  forebay_install_notice(cli11 libcli11-dev)
  forebay_install_notice(libcsv libcsv-dev)
  forebay_install_notice(rapidjson rapidjson-dev)
  forebay_install_notice(zlib zlib1g-dev)
endif()

if(TARGET forebay_preprocess)
  forebay_install_notice(clang libclang-19-dev)
  forebay_install_notice(llvm llvm-19-dev)
endif()

if(SKBUILD)
  get_directory_property(nanobind_folder DIRECTORY ${PROJECT_SOURCE_DIR}/python DEFINITION nanobind_DIR)
  file(GLOB notice ${nanobind_folder}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME nanobind-copyright)
endif()

get_property(missing_notices GLOBAL PROPERTY forebay_missing_notices)
if(missing_notices)
  list(JOIN missing_notices ", " names)
  message(STATUS "Before you pass an install on, add the licence notices that this machine lacks: ${names}")
endif()
