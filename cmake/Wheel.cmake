# What a wheel holds beside the Python source: the extension, the command, and every shared library
# that they need but the C and C++ runtimes, so that it runs where none of them is installed.

set_target_properties(kingpost_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(kingpost_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
# The old form of the search path also covers what the bundled libraries need of each other.
target_link_options(kingpost_python PRIVATE LINKER:--disable-new-dtags)
target_link_options(kingpost_command PRIVATE LINKER:--disable-new-dtags)

install(TARGETS kingpost_python LIBRARY DESTINATION kingpost COMPONENT wheel)
install(FILES ${package_folder}/_functions.py DESTINATION kingpost COMPONENT wheel)
install(TARGETS kingpost_command RUNTIME DESTINATION kingpost/bin COMPONENT wheel)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
    EXECUTABLES $<TARGET_FILE:kingpost_command>
    MODULES $<TARGET_FILE:kingpost_python>
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
    RESOLVED_DEPENDENCIES_VAR libraries)
  foreach(library IN LISTS libraries)
    # A wheel holds no links, so the file takes the name by which it is loaded.
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} library)
    file(INSTALL ${library} DESTINATION "${CMAKE_INSTALL_PREFIX}/kingpost/lib" RENAME ${name})
  endforeach()
]] COMPONENT wheel)
