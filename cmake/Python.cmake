# The Python extension. Under pip it goes into the wheel, with the command. In a checkout it is built
# for the interpreter in .peers, and build/python is then a folder for PYTHONPATH.

if(NOT SKBUILD)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.peers/bin/python)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    RESULT_VARIABLE missing OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  # An ordinary interpreter cannot load a sanitized extension.
  if(missing OR CMAKE_BUILD_TYPE STREQUAL Sanitize)
    return()
  endif()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(nanobind CONFIG REQUIRED)

kingpost_sources(extension_sources src/python)
nanobind_add_module(kingpost_python NB_SUPPRESS_WARNINGS NOMINSIZE ${extension_sources})
target_include_directories(kingpost_python PRIVATE src)
target_compile_options(kingpost_python PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(kingpost_python PRIVATE kingpost_suites fmt::fmt dlpack::dlpack)
target_link_options(kingpost_python PRIVATE LINKER:--exclude-libs,ALL)
set(package_folder ${PROJECT_BINARY_DIR}/python/kingpost)
set_target_properties(kingpost_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package_folder})
# nanobind's own sources are not ours to warn about or to lint.
target_compile_options(nanobind-static PRIVATE -w $<$<CONFIG:Release>:-O2>)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# A function for each operator, from the definitions that the extension holds.
set(function_writer ${PROJECT_SOURCE_DIR}/cmake/write_functions.py)
set_property(TARGET kingpost_python APPEND PROPERTY LINK_DEPENDS ${function_writer})
add_custom_command(TARGET kingpost_python POST_BUILD
  COMMAND ${Python_EXECUTABLE} ${function_writer} ${package_folder} VERBATIM)

if(SKBUILD)
  include(Wheel)
  return()
endif()

# Links, so that a change to the Python source needs no build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/kingpost python/kingpost/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package_folder}/bin)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/kingpost/${entry} ${package_folder}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/kingpost ${package_folder}/bin/kingpost SYMBOLIC)

# What torch.compile reads to find the back end by its name.
file(STRINGS pyproject.toml entry_point REGEX "^kingpost = .*torch_backend")
string(REPLACE "\"" "" entry_point "${entry_point}")
file(WRITE ${package_folder}.dist-info/entry_points.txt "[torch_dynamo_backends]\n${entry_point}\n")
file(WRITE ${package_folder}.dist-info/METADATA
  "Metadata-Version: 2.1\nName: kingpost\nVersion: ${PROJECT_VERSION}\n")
