# A user's project, in the one language that LANGUAGE names. It finds an install, or with FOREBAY_SOURCE adds the
# source tree, or with FOREBAY_URL fetches it. It sets no C++ standard, because the target must carry that.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES ${LANGUAGE})

set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
add_compile_options(-Wall -Wextra -Werror)

if(FOREBAY_SOURCE)
  # In the folder that FetchContent builds in, so that a compiler cache serves both.
  add_subdirectory(${FOREBAY_SOURCE} _deps/forebay-build)
elseif(FOREBAY_URL)
  include(FetchContent)
  FetchContent_Declare(forebay GIT_REPOSITORY ${FOREBAY_URL} GIT_TAG main)
  FetchContent_MakeAvailable(forebay)
else()
  find_package(forebay ${WANTED_VERSION} CONFIG REQUIRED)
endif()

add_executable(consumer ${PROGRAM})
target_link_libraries(consumer PRIVATE forebay::forebay)
