# The back end's own tests, then the kernels' and graphs' tests on it. Each draw compiles shaders,
# which a software adapter does slowly. So by default a test of each kind runs, on its first draw.

add_executable(webgpu_test device_test.cpp)
target_include_directories(webgpu_test SYSTEM PRIVATE ${wgpu_headers})
target_link_libraries(webgpu_test PRIVATE kingpost_test_support)
add_test(NAME webgpu COMMAND webgpu_test --gtest_brief=1)

set(quick ConvTransposeDraws.TwoDimensions ConvTransposeDraws.Depthwise KnownConvTranspose.Dilation
  KnownNumerics.*Norm* KnownNumerics.Activations* KnownNumerics.*Mask* QuantizeMxfp4.* DequantizeMxfp4.* MatmulMxfp4.*
  MatmulDraws.Batched AttentionDraws.Short ElementwiseDraws.* RowDraws.*
  NonFinite.ConvTransposeWeights NonFinite.Operators* NonFinite.Gated* NonFinite.Adamw*
  LongSums.* Extremes.Norms* Extremes.Mxfp4* Extremes.Adamw* Defined/EveryOperator.* Primitives.*)
list(JOIN quick : quick)
add_test(NAME webgpu_kernels COMMAND backends_test --gtest_brief=1 --gtest_filter=${quick})
add_test(NAME webgpu_graphs COMMAND graph_test --gtest_brief=1
  --gtest_filter=RandomGraphs.OnePattern:RandomOperators.*:Lookup.*:State.*)

set(if_extensive sh -c "test \"$KINGPOST_EXTENSIVE\" = 1 || exit 77 && exec \"$0\" \"$@\"")
add_test(NAME webgpu_all_kernels COMMAND ${if_extensive} $<TARGET_FILE:backends_test> --gtest_brief=1
  --gtest_filter=-HugeTensor.*:${quick})
add_test(NAME webgpu_all_graphs COMMAND ${if_extensive} $<TARGET_FILE:graph_test> --gtest_brief=1
  --gtest_filter=RandomGraphs.Several*:CachedAttention.Gives*:AttentionAtAPosition.*)

set_tests_properties(webgpu_kernels webgpu_graphs webgpu_all_kernels webgpu_all_graphs PROPERTIES
  ENVIRONMENT "KINGPOST_TEST_BACKEND=webgpu;KINGPOST_TEST_PERCENT=1" SKIP_RETURN_CODE 77)

# Those tests save each shader that they generate, for a conforming compiler to read.
set(shaders ${CMAKE_CURRENT_BINARY_DIR}/shaders)
add_test(NAME webgpu_shader_folder COMMAND sh -c "rm -rf \"$0\" && mkdir \"$0\"" ${shaders})
set(generating webgpu webgpu_kernels webgpu_graphs webgpu_all_kernels webgpu_all_graphs)
set_property(TEST ${generating} APPEND PROPERTY ENVIRONMENT KINGPOST_SHADERS=${shaders})
set_tests_properties(webgpu_shader_folder PROPERTIES FIXTURES_SETUP shader_folder)
set_tests_properties(${generating} PROPERTIES FIXTURES_REQUIRED shader_folder)
add_test(NAME webgpu_conformance
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/compile_in_chromium.py ${shaders})
set_tests_properties(webgpu_conformance PROPERTIES DEPENDS "${generating}" SKIP_RETURN_CODE 77)
