# The CUDA back end on the host. A program that links kingpost_cuda_emulator has the real plans and
# the real kernels' source, over stand-ins for the GPU, the CUDA runtime and cuBLASLt.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

kingpost_sources(sources tests/cuda/emulator)
add_library(kingpost_cuda_emulator OBJECT ${sources})
# Its intrinsics.cuh is found before the real one.
target_include_directories(kingpost_cuda_emulator BEFORE PRIVATE emulator)
target_link_libraries(kingpost_cuda_emulator PRIVATE kingpost_cuda_plans PUBLIC kingpost)
target_sources(kingpost_cuda_emulator INTERFACE $<TARGET_OBJECTS:kingpost_cuda_plans>)
target_compile_options(kingpost_cuda_emulator PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas)
# A GPU faults on a misaligned vector, and so must the emulator, in every build.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_compile_options(kingpost_cuda_emulator PRIVATE
    -fsanitize=alignment -fsanitize-undefined-trap-on-error)
endif()

# The tests of the kernels and of graphs, which are compiled only once, with this folder's own.
add_library(cuda_kernel_tests OBJECT kernels_test.cpp)
target_link_libraries(cuda_kernel_tests PUBLIC kingpost_test_support)
set(kernel_tests
  $<TARGET_OBJECTS:cuda_kernel_tests> $<TARGET_OBJECTS:backends_test> $<TARGET_OBJECTS:graph_test>)
add_executable(cuda_test backend_test.cpp ${kernel_tests})
target_include_directories(cuda_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_test PRIVATE kingpost_cuda_emulator kingpost_test_support)
add_dependencies(cuda_test backends_test graph_test)
file(STRINGS test_groups.txt groups REGEX "^[^#]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS test_groups.txt)
list(JOIN groups : filter)
# That one is about the CPU's int8 sums, and takes as long to emulate as all the others.
string(APPEND filter -MatmulMxfp4.ALongSum*)
add_test(NAME cuda COMMAND cuda_test --gtest_brief=1 --gtest_filter=${filter})
set_tests_properties(cuda PROPERTIES ENVIRONMENT KINGPOST_TEST_BACKEND=cuda)

if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()
add_executable(kingpost_emulated $<TARGET_OBJECTS:kingpost_command>)
target_link_libraries(kingpost_emulated PRIVATE kingpost_cuda_emulator kingpost_cli)
add_dependencies(kingpost_emulated kingpost_command)
add_test(NAME cuda_command
  COMMAND kingpost_emulated check ${CMAKE_CURRENT_SOURCE_DIR}/kernel-families.json --backend cuda)

# The same tests on the real runtime, for the bundle.
add_executable(gpu_test ${kernel_tests})
target_link_libraries(gpu_test PRIVATE kingpost_test_support)
add_dependencies(gpu_test backends_test graph_test)

# The Python extension on the emulator.
if(TARGET kingpost_python)
  add_library(emulated_python MODULE $<TARGET_OBJECTS:kingpost_python>)
  target_link_libraries(emulated_python PRIVATE kingpost_cuda_emulator kingpost_suites nanobind-static)
  set_target_properties(emulated_python PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(emulated_python kingpost_python)
endif()
