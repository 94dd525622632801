# Each back end's benchmarks are a folder with a CMakeLists.txt of its own.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM lists REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS lists)
  add_subdirectory(${folder})
endforeach()
