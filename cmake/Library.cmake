# The library: everything from src/base to the back ends.

kingpost_sources(library_sources src/base src/ops src/runtime src/graph src/backends)
list(FILTER library_sources EXCLUDE REGEX /backends/cpu/simd/)
list(FILTER library_sources EXCLUDE REGEX /src/backends/cuda/)
list(FILTER library_sources EXCLUDE REGEX /backends/webgpu/)

# What only declares and rewrites graphs compiles several times faster with less optimisation.
set(planning "/src/(ops/((definitions|model_parts|primitives|scalar)/)?|graph/(passes|scheduling)/)[^/]*$")
set(planning_sources ${library_sources})
list(FILTER planning_sources INCLUDE REGEX ${planning})
list(FILTER library_sources EXCLUDE REGEX ${planning})
add_library(kingpost_planning OBJECT ${planning_sources})
target_include_directories(kingpost_planning PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(kingpost_planning PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(kingpost_planning PRIVATE fmt::fmt)

add_library(kingpost STATIC ${library_sources} $<TARGET_OBJECTS:kingpost_planning>)
add_library(kingpost::kingpost ALIAS kingpost)
target_include_directories(kingpost
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_features(kingpost PUBLIC cxx_std_20)
target_compile_definitions(kingpost PRIVATE KINGPOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(kingpost PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# Compiles the CPU back end's inner loops for one instruction set, as the object library
# kingpost_routines_<isa>. The remaining arguments are the flags that enable it.
function(kingpost_routines isa lanes registers)
  kingpost_sources(sources src/backends/cpu/simd)
  set(target kingpost_routines_${isa})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target}
    PRIVATE KINGPOST_ISA=${isa} KINGPOST_LANES=${lanes} KINGPOST_REGISTERS=${registers})
  # Optimised in every configuration: the loops rely on inlining, as simd/vector.h explains.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=fast -fno-math-errno -Wno-psabi ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(KINGPOST_ISAS portable avx2 avx512)
  kingpost_routines(portable 4 16)
  kingpost_routines(avx2 8 16 -mavx2 -mfma -mf16c -mtune=haswell)
  kingpost_routines(avx512 16 32 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mtune=haswell)
else()
  set(KINGPOST_ISAS portable neon)
  kingpost_routines(portable 4 32)
  kingpost_routines(neon 4 32 -march=armv8.2-a+dotprod)
endif()
foreach(isa ${KINGPOST_ISAS})
  target_sources(kingpost PRIVATE $<TARGET_OBJECTS:kingpost_routines_${isa}>)
endforeach()
