# A user's project, in the one language that LANGUAGE names. It finds an install, or with FOREBAY_SOURCE adds the
# source tree. It sets no C++ standard, because the target must carry that.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES ${LANGUAGE})

set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
add_compile_options(-Wall -Wextra -Werror)

if(FOREBAY_SOURCE)
  add_subdirectory(${FOREBAY_SOURCE} forebay)
else()
  find_package(forebay ${WANTED_VERSION} CONFIG REQUIRED)
endif()

add_executable(consumer ${PROGRAM})
target_link_libraries(consumer PRIVATE forebay::forebay)
