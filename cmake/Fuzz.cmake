# The fuzzers, for the `fuzz` preset: the readers and what they call, with no back end.

include(Embed)

function(kingpost_fuzzed name)
  add_library(fuzzed_${name} STATIC ${ARGN})
  target_include_directories(fuzzed_${name} PUBLIC include src)
  target_link_libraries(fuzzed_${name} PUBLIC fmt::fmt nlohmann_json::nlohmann_json Oniguruma::onig ICU::uc)
endfunction()

kingpost_sources(sources src/base src/text src/models src/ops)
list(FILTER sources EXCLUDE REGEX "/models/(decoder|generation|network|text_model).cpp$")
set(model_sources ${sources})
list(FILTER model_sources EXCLUDE REGEX /src/ops/)
kingpost_fuzzed(models ${model_sources})

list(FILTER sources INCLUDE REGEX /src/ops/)
kingpost_fuzzed(graphs ${sources} src/graph/graph.cpp src/graph/graph_data.cpp src/graph/op_table.cpp
  src/graph/ops.cpp)
target_link_libraries(fuzzed_graphs PUBLIC fuzzed_models)

kingpost_sources(sources src/suites)
kingpost_fuzzed(suites ${sources})
kingpost_embed(fuzzed_suites embedded_suite_files suites *.json *.txt)
target_link_libraries(fuzzed_suites PUBLIC fuzzed_onnx LibCSV::csv)

include(OnnxSchema)
kingpost_sources(sources src/onnx)
list(FILTER sources EXCLUDE REGEX "/(plans|session).cpp$")
kingpost_fuzzed(onnx ${sources} $<TARGET_OBJECTS:kingpost_onnx_schema>)
target_include_directories(fuzzed_onnx SYSTEM PRIVATE ${schema_folder})
target_link_libraries(fuzzed_onnx PUBLIC fuzzed_graphs ${Protobuf_LITE_LIBRARIES})

add_library(fuzz_mutator OBJECT tests/fuzz/mutator.cpp)
# Its own branches would only distract the search.
target_compile_options(fuzz_mutator PRIVATE -O1 -fno-sanitize=all)

foreach(reader config safetensors tokenizer suite)
  add_executable(fuzz_${reader} tests/fuzz/${reader}.cpp)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_mutator fuzzed_models)
endforeach()
target_link_libraries(fuzz_suite PRIVATE fuzzed_suites)

# Not JSON, so it keeps libFuzzer's own mutations.
add_executable(fuzz_onnx tests/fuzz/onnx.cpp)
target_link_options(fuzz_onnx PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_onnx PRIVATE fuzzed_onnx)
