# Oniguruma, as Oniguruma::onig. Debian's package has no CMake file of its own.

find_path(Oniguruma_INCLUDE_DIR oniguruma.h)
find_library(Oniguruma_LIBRARY onig)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Oniguruma REQUIRED_VARS Oniguruma_LIBRARY Oniguruma_INCLUDE_DIR)

if(Oniguruma_FOUND AND NOT TARGET Oniguruma::onig)
  add_library(Oniguruma::onig INTERFACE IMPORTED)
  # The C library comes first, or Oniguruma's own regcomp would stand in for it in the whole process.
  # The compiler would move a plain -lc to the end.
  # ICU has a UChar too.
  set_target_properties(Oniguruma::onig PROPERTIES
    INTERFACE_LINK_LIBRARIES "-l:libc.so.6;${Oniguruma_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES ${Oniguruma_INCLUDE_DIR}
    INTERFACE_COMPILE_DEFINITIONS "ONIG_ESCAPE_UCHAR_COLLISION;ONIG_ESCAPE_REGEX_T_COLLISION")
endif()
