# The CUDA back end, if there is a toolkit. It sets KINGPOST_HAS_CUDA when the library has it.
#
# nvcc compiles only the kernels, by commands of our own: the rest is ordinary C++, and CMake's CUDA
# language would add its compiler checks to every configuration. With sanitizers and for the lint,
# nvcc is not run at all, and the back end exists only in the tests' emulator.

# The toolkit that is found is for the machine that builds.
string(COMPARE NOTEQUAL "${CMAKE_CROSSCOMPILING}" TRUE is_native)
option(KINGPOST_CUDA "Build the CUDA back end if nvcc is found" ${is_native})
set(KINGPOST_HAS_CUDA OFF)
set(cuda_folder ${PROJECT_SOURCE_DIR}/src/backends/cuda)

if(KINGPOST_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  set(KINGPOST_CUDA_ROOT ${CUDAToolkit_BIN_DIR}/..)
  find_file(KINGPOST_CUBLASLT_HEADER cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()

if(KINGPOST_CUDA AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cudart_static
   AND KINGPOST_CUBLASLT_HEADER)
  kingpost_sources(sources src/backends/cuda)
  list(FILTER sources EXCLUDE REGEX "/(absent|platform).cpp$")
  add_library(kingpost_cuda_plans OBJECT ${sources})
  target_include_directories(kingpost_cuda_plans PUBLIC include src)
  target_include_directories(kingpost_cuda_plans SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(kingpost_cuda_plans PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(kingpost_cuda_plans PUBLIC fmt::fmt)
  set_target_properties(kingpost_cuda_plans PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  if(NOT CMAKE_BUILD_TYPE MATCHES "^(Sanitize|Lint)$")
    set(KINGPOST_HAS_CUDA ON)
  endif()
endif()

# These two stay apart in the archive, so that a program that links the emulator takes neither.
set_source_files_properties(${cuda_folder}/absent.cpp ${cuda_folder}/platform.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT KINGPOST_HAS_CUDA)
  target_sources(kingpost PRIVATE ${cuda_folder}/absent.cpp)
  return()
endif()

message(STATUS "Building the CUDA back end with CUDA ${CUDAToolkit_VERSION}")
if(KINGPOST_CCACHE AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${KINGPOST_CCACHE})
endif()
file(GLOB kernels CONFIGURE_DEPENDS ${cuda_folder}/device/*.cu)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  set(object ${PROJECT_BINARY_DIR}/cuda/${name}.cu.o)
  # The kernels use nothing newer than sm_80, so one translation serves both architectures, and
  # the driver compiles it for later ones. A spill, or any other use of local memory, is an error.
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE}
            -std=c++20 -O1 -ccbin ${CMAKE_CXX_COMPILER}
            -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -Xcompiler=-fPIC
            "-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]"
            -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error
            -MD -MF ${object}.d -c ${kernel} -o ${object}
    DEPENDS ${kernel}
    DEPFILE ${object}.d
    COMMENT "Building CUDA object ${name}.cu"
    VERBATIM)
  target_sources(kingpost PRIVATE ${object})
endforeach()

target_sources(kingpost PRIVATE $<TARGET_OBJECTS:kingpost_cuda_plans> ${cuda_folder}/platform.cpp)
target_include_directories(kingpost SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_source_files_properties(${cuda_folder}/platform.cpp PROPERTIES
  COMPILE_DEFINITIONS KINGPOST_CUDA_TOOLKIT="${CUDAToolkit_LIBRARY_DIR}/..")

# The runtime is linked statically, and opens the driver only when it is first used. An installed
# library has its own copy, so that its users need no toolkit.
include(GNUInstallDirs)
get_target_property(cuda_runtime CUDA::cudart_static IMPORTED_LOCATION)
file(REAL_PATH ${cuda_runtime} cuda_runtime)
set(installed_runtime ${CMAKE_INSTALL_LIBDIR}/kingpost)
target_link_libraries(kingpost PRIVATE $<BUILD_INTERFACE:${cuda_runtime}>
  $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${installed_runtime}/libcudart_static.a> ${CMAKE_DL_LIBS} rt)
if(PROJECT_IS_TOP_LEVEL)
  install(FILES ${cuda_runtime} DESTINATION ${installed_runtime} RENAME libcudart_static.a)
endif()
