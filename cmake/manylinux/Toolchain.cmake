# Builds for manylinux_2_28 on a newer Debian or Ubuntu, with the compiler that scripts/wheel prepares in the folder
# FOREBAY_MANYLINUX. The C library's headers are those of glibc 2.28, and all other headers are this machine's.
set(FOREBAY_MANYLINUX $ENV{FOREBAY_MANYLINUX})
set(CMAKE_C_COMPILER ${FOREBAY_MANYLINUX}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${FOREBAY_MANYLINUX}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
# conda-forge's GCC has no libbacktrace.
set(FOREBAY_BACKTRACE_COMPILER /usr/bin/gcc)

foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-pthread -isystem ${FOREBAY_MANYLINUX}/kernel -idirafter /usr/include")
  # Before glibc 2.34 these were not part of libc.
  set(CMAKE_${language}_STANDARD_LIBRARIES "-Wl,--push-state,--as-needed -ldl -lrt -Wl,--pop-state")
endforeach()
string(APPEND CMAKE_CXX_FLAGS_INIT " -include ${CMAKE_CURRENT_LIST_DIR}/newer_glibc.hpp")

# The linker finds scripts/wheel's libstdc++.so first. What that takes from the static library stays private.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L${FOREBAY_MANYLINUX}/runtime -Wl,--exclude-libs,libstdc++_nonshared.a")
endforeach()
