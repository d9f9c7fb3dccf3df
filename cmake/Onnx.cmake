# The ONNX importer, apart from the library so that only its users need protobuf.

include(OnnxSchema)

kingpost_sources(onnx_sources src/onnx)
add_library(kingpost_onnx STATIC ${onnx_sources} $<TARGET_OBJECTS:kingpost_onnx_schema>)
add_library(kingpost::onnx ALIAS kingpost_onnx)
set_target_properties(kingpost_onnx PROPERTIES EXPORT_NAME onnx)
target_include_directories(kingpost_onnx PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(kingpost_onnx SYSTEM PRIVATE ${schema_folder} ${Protobuf_INCLUDE_DIRS})
target_compile_options(kingpost_onnx PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(kingpost_onnx PUBLIC kingpost PRIVATE fmt::fmt ${Protobuf_LITE_LIBRARIES})
