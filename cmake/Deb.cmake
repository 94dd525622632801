# One Debian package of all that is installed. scripts/deb makes it.
add_custom_target(forebay_installed)
foreach(target forebay forebay_cli forebay_cuda_stand_in forebay_hip forebay_pipes)
  if(TARGET ${target})
    add_dependencies(forebay_installed ${target})
  endif()
endforeach()

set(control ${PROJECT_BINARY_DIR}/package)
configure_file(${CMAKE_CURRENT_LIST_DIR}/copyright.in ${control}/copyright @ONLY)
install(FILES ${control}/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})

# CPack's own list would offer the replacement libamdhip64 to other packages, in place of AMD's.
file(CONFIGURE OUTPUT ${control}/shlibs CONTENT "libforebay 0 forebay (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Forebay maintainers" CACHE STRING "The Maintainer field of the Debian package")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A stream-ordered pool, buffers, workspaces, managed memory and pipes for the\nhost, CUDA and OpenCL: \
the library, its C and C++ headers, and the command\nthat reports on traces and replays them.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# What is linked is found in the binaries. What is opened at run time is optional, and named here.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libtcmalloc-minimal4, libjemalloc2, libmimalloc2.0 | libmimalloc3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ocl-icd-libopencl1, pocl-opencl-icd | opencl-icd, libcuda1, bubblewrap, python3")
include(CPack)
