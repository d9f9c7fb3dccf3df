# The library's tests by themselves, for a processor that is emulated: see scripts/test-emulated.
# It needs no library that was built for that processor, only their headers and GoogleTest's source.
cmake_minimum_required(VERSION 3.25)
project(kingpost_emulated LANGUAGES C CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(CMAKE_CXX_STANDARD 20)
add_compile_options(-Wno-psabi)

add_library(fmt::fmt INTERFACE IMPORTED GLOBAL)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/fmt-config.cmake)
add_subdirectory(${root} kingpost EXCLUDE_FROM_ALL)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)

# The part of the harness that checks results.
file(GLOB checker CONFIGURE_DEPENDS ${root}/src/harness/checking/*.cpp
  ${root}/src/harness/inputs/*generator.cpp)
list(APPEND checker ${root}/src/harness/dumps/npy.cpp ${root}/src/harness/failure.cpp)
add_library(checker STATIC ${checker} ${root}/src/suites/workload.cpp)
target_include_directories(checker PUBLIC ${root}/src)
target_compile_options(checker PRIVATE -ffp-contract=off)
target_link_libraries(checker PUBLIC kingpost fmt::fmt)

foreach(folder support base ops runtime graph backends)
  file(GLOB sources CONFIGURE_DEPENDS ${root}/tests/${folder}/*.cpp)
  add_library(${folder} OBJECT ${sources})
  target_include_directories(${folder} PRIVATE ${root}/tests)
  target_compile_definitions(${folder} PRIVATE KINGPOST_SOURCE_DIR="${root}")
  target_compile_options(${folder} PRIVATE -O0)
  target_link_libraries(${folder} PUBLIC checker gmock)
  list(APPEND folders ${folder})
endforeach()
add_executable(library_test)
target_link_libraries(library_test PRIVATE ${folders} gtest_main)
