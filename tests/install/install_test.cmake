# Installs the build, then builds and runs a copy of examples/library against what was installed.
# Takes SOURCE and BUILD, the project's folders, and its COMPILER and FLAGS.

function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} failed:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(mktemp -d)
string(STRIP "${output}" work)

# Moving the installation shows that it holds no path of its own.
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/first)
file(RENAME ${work}/first ${work}/prefix)
run(${work}/prefix/bin/kingpost list conv-transpose)

file(COPY ${SOURCE}/examples/library DESTINATION ${work})
run(${CMAKE_COMMAND} -S ${work}/library -B ${work}/build -DCMAKE_PREFIX_PATH=${work}/prefix
    -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}")
run(${CMAKE_COMMAND} --build ${work}/build --parallel 2)
run(${work}/build/run_model ${SOURCE}/tests/install/sum.onnx)
if(NOT output STREQUAL "y = 6 ...\n")
  message(FATAL_ERROR "The sum of [2,n] ones at n = 3 was printed as: ${output}")
endif()
run(${work}/build/upsample)
file(REMOVE_RECURSE ${work})

if(NOT output STREQUAL "y = 1 0 102 0 203 0 300\n")
  message(FATAL_ERROR "The example printed: ${output}")
endif()
