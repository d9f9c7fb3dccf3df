# After `make install PREFIX=DIR`:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=DIR && cmake --build build && build/upsample
cmake_minimum_required(VERSION 3.25)
project(upsample LANGUAGES CXX)

find_package(kingpost 0.1 REQUIRED)

add_executable(upsample upsample.cpp)
target_link_libraries(upsample PRIVATE kingpost::kingpost)

add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE kingpost::onnx)
