# `cmake --install`: the library with its headers and find_package files, and the command.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kingpost)

install(TARGETS kingpost EXPORT kingpost_targets)
if(TARGET kingpost_onnx)
  install(TARGETS kingpost_onnx EXPORT kingpost_targets)
endif()
install(DIRECTORY include/kingpost DESTINATION include)
install(EXPORT kingpost_targets
  FILE kingpostTargets.cmake NAMESPACE kingpost:: DESTINATION ${package_folder})

write_basic_package_version_file(kingpostConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/kingpostConfig.cmake ${PROJECT_BINARY_DIR}/kingpostConfigVersion.cmake
  DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)

if(KINGPOST_HARNESS)
  install(TARGETS kingpost_command)
endif()
