# The library, its headers, and what lets CMake and pkg-config find them. Every path that is written into an
# installed file is relative to that file, so the install can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/forebay)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(TARGETS forebay EXPORT forebay)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/forebay TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/forebay)

install(EXPORT forebay NAMESPACE forebay:: FILE forebay-targets.cmake DESTINATION ${package_folder})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/package/forebay-config.cmake @ONLY
     CONTENT "include(\"\${CMAKE_CURRENT_LIST_DIR}/forebay-targets.cmake\")\n")
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/forebay-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/forebay-config.cmake
              ${PROJECT_BINARY_DIR}/package/forebay-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/forebay.pc.in ${PROJECT_BINARY_DIR}/package/forebay.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/forebay.pc DESTINATION ${pkgconfig_folder})
