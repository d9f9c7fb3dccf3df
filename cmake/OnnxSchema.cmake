# ONNX's schema as C++, in the object library kingpost_onnx_schema.

# The schema gets a package of our own, so that a program may link ONNX's libraries too.
file(READ ${KINGPOST_ONNX_SCHEMA} schema)
string(REPLACE "\npackage onnx;" "\npackage kingpost.schema;" schema "${schema}")
set(schema_folder ${PROJECT_BINARY_DIR}/schema)
file(WRITE ${schema_folder}/written.proto "${schema}")
configure_file(${schema_folder}/written.proto ${schema_folder}/kingpost_onnx.proto COPYONLY)
# Now, and not in the build, since the linter needs the header too.
if(${schema_folder}/kingpost_onnx.proto IS_NEWER_THAN ${schema_folder}/kingpost_onnx.pb.h OR
   ${Protobuf_PROTOC_EXECUTABLE} IS_NEWER_THAN ${schema_folder}/kingpost_onnx.pb.h)
  execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=lite:. kingpost_onnx.proto
    WORKING_DIRECTORY ${schema_folder} COMMAND_ERROR_IS_FATAL ANY)
endif()
add_library(kingpost_onnx_schema OBJECT ${schema_folder}/kingpost_onnx.pb.cc)
target_include_directories(kingpost_onnx_schema SYSTEM PRIVATE ${Protobuf_INCLUDE_DIRS})
target_compile_options(kingpost_onnx_schema PRIVATE -w -O1)
set_target_properties(kingpost_onnx_schema PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
