# The layers above the library, and the command. None of it is hot, so it is built for a short
# compile; a file with a hot loop asks for more below.

include(Embed)

function(kingpost_layer name)
  kingpost_sources(sources src/${name})
  list(FILTER sources EXCLUDE REGEX /main.cpp$)
  add_library(kingpost_${name} STATIC ${sources})
  target_include_directories(kingpost_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(kingpost_${name} PRIVATE $<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)
  target_link_libraries(kingpost_${name} PUBLIC ${ARGN})
endfunction()

kingpost_layer(models kingpost fmt::fmt nlohmann_json::nlohmann_json Oniguruma::onig ICU::uc)
kingpost_layer(suites kingpost_models fmt::fmt nlohmann_json::nlohmann_json ICU::uc)
kingpost_embed(kingpost_suites embedded_suite_files suites *.json *.txt)
kingpost_layer(harness kingpost_suites OpenSSL::Crypto dlpack::dlpack ${CMAKE_DL_LIBS})
kingpost_plain_loops(src/harness/checking/tally.cpp)
kingpost_plain_loops(src/harness/checking/*_bound.cpp)
kingpost_plain_loops(src/harness/checking/product_digest.cpp -ffp-contract=fast)
kingpost_plain_loops(src/harness/checking/projection.cpp -ffp-contract=fast)
kingpost_plain_loops(src/harness/llama/matrix.cpp)
kingpost_plain_loops(src/harness/llama/reference.cpp)
# Generated inputs have the same bits everywhere only if no multiply and add are fused.
kingpost_plain_loops(src/harness/*inputs.cpp -ffp-contract=off)
kingpost_embed(kingpost_harness embedded_worker_files python kingpost_worker/*.py kingpost_worker/*.cpp)
kingpost_embed(kingpost_harness embedded_kernel_header include kingpost/kernel.h)
get_target_property(dlpack_folders dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
find_path(KINGPOST_DLPACK_FOLDER dlpack/dlpack.h HINTS ${dlpack_folders} REQUIRED)
configure_file(${KINGPOST_DLPACK_FOLDER}/dlpack/dlpack.h foreign/dlpack/dlpack.h COPYONLY)
file(RELATIVE_PATH dlpack_copy ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/foreign)
kingpost_embed(kingpost_harness embedded_dlpack_header ${dlpack_copy} dlpack/dlpack.h)
# Timing a user's CUDA kernel takes the driver's header. The driver itself is loaded at run time.
if(NOT DEFINED KINGPOST_CUDA OR KINGPOST_CUDA)
  find_path(KINGPOST_CUDA_HEADERS cuda.h HINTS ${KINGPOST_CUDA_ROOT}/include /usr/local/cuda/include)
endif()
if(KINGPOST_CUDA_HEADERS)
  set_source_files_properties(src/harness/foreign/cuda_stream.cpp PROPERTIES
    COMPILE_DEFINITIONS KINGPOST_HAS_CUDA_HEADER COMPILE_OPTIONS "-idirafter${KINGPOST_CUDA_HEADERS}")
endif()
kingpost_layer(history kingpost_harness SQLite::SQLite3)
target_link_libraries(kingpost_history PRIVATE LibYAML::yaml)
kingpost_layer(cli kingpost_history CLI11::CLI11)
kingpost_embed(kingpost_cli embedded_page_files src/cli/formats/page *.html *.css *.js)

add_executable(kingpost_command src/cli/main.cpp)
set_target_properties(kingpost_command PROPERTIES OUTPUT_NAME kingpost)
target_link_libraries(kingpost_command PRIVATE kingpost_cli)
