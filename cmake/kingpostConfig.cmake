# What find_package(kingpost) reads. It defines the targets kingpost::kingpost and kingpost::onnx.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)

include(${CMAKE_CURRENT_LIST_DIR}/kingpostTargets.cmake)
