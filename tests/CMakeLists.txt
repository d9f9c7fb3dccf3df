# One test program for each folder, which mirrors a folder of src/.

# The tests of the lowest layers link only the library.
add_library(kingpost_test_base STATIC support/paths.cpp)
target_include_directories(kingpost_test_base PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(kingpost_test_base PRIVATE KINGPOST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(kingpost_test_base PUBLIC -O0)
target_link_libraries(kingpost_test_base PUBLIC kingpost fmt::fmt GTest::gmock GTest::gtest_main)

kingpost_sources(support_sources tests/support)
list(FILTER support_sources EXCLUDE REGEX /paths.cpp$)
add_library(kingpost_test_support STATIC ${support_sources})
target_link_libraries(kingpost_test_support PUBLIC kingpost_test_base kingpost_harness)

foreach(folder base ops runtime graph backends models suites harness history cli)
  kingpost_sources(sources tests/${folder})
  if(sources)
    add_executable(${folder}_test ${sources})
    if(folder MATCHES "^(base|runtime|models|suites)$")
      target_link_libraries(${folder}_test PRIVATE kingpost_test_base)
    else()
      target_link_libraries(${folder}_test PRIVATE kingpost_test_support)
    endif()
    add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  endif()
endforeach()

target_link_libraries(models_test PRIVATE kingpost_models)
target_link_libraries(suites_test PRIVATE kingpost_suites)
target_link_libraries(history_test PRIVATE kingpost_history)
target_link_libraries(cli_test PRIVATE kingpost_cli)

if(TARGET kingpost_webgpu)
  add_subdirectory(webgpu)
endif()

# Without the back ends, which would take ten times as long to compile.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=thread)
  kingpost_sources(sources src/base src/runtime)
  list(FILTER sources EXCLUDE REGEX "/(context|kernel_table|tuning).cpp$")
  add_executable(thread_pool_test runtime/thread_pool_test.cpp ${sources})
  target_include_directories(thread_pool_test PRIVATE . ../include ../src)
  target_link_libraries(thread_pool_test PRIVATE fmt::fmt GTest::gmock GTest::gtest_main)
  add_test(NAME thread_pool COMMAND thread_pool_test --gtest_brief=1)
endif()

add_test(NAME install COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
  -DBUILD=${PROJECT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${CMAKE_CXX_FLAGS}"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/install/install_test.cmake)

# Sessions start their workers through the command.
target_compile_definitions(harness_test PRIVATE KINGPOST_COMMAND="$<TARGET_FILE:kingpost_command>")
add_dependencies(harness_test kingpost_command)

# A sanitizer's instrumentation keeps functions from being inlined, and such a build is not shipped.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  foreach(isa ${KINGPOST_ISAS})
    add_test(NAME symbols_${isa} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
      "-DOBJECTS=$<TARGET_OBJECTS:kingpost_routines_${isa}>"
      -P ${CMAKE_CURRENT_SOURCE_DIR}/backends/symbols_test.cmake)
  endforeach()
endif()

if(KINGPOST_CUDA_HEADERS AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_subdirectory(mock_gpu)
endif()

if(TARGET kingpost_cuda_plans)
  add_subdirectory(cuda)
endif()
