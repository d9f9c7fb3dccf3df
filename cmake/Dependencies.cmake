# Finds a package, or notes the Debian package that has it, so that one message can name them all.
set(missing_packages "")
macro(kingpost_require package debian_package)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    string(APPEND missing_packages " ${debian_package}")
  endif()
endmacro()

find_package(Threads REQUIRED)
kingpost_require(fmt libfmt-dev)

if(KINGPOST_HARNESS)
  kingpost_require(nlohmann_json nlohmann-json3-dev)
  kingpost_require(Oniguruma libonig-dev)
  kingpost_require(ICU libicu-dev COMPONENTS uc)
  kingpost_require(CLI11 libcli11-dev)
  kingpost_require(OpenSSL libssl-dev)
  kingpost_require(SQLite3 libsqlite3-dev)
  kingpost_require(LibYAML libyaml-dev)
  kingpost_require(dlpack libdlpack-dev)
  if(KINGPOST_TESTS)
    kingpost_require(GTest "libgtest-dev libgmock-dev")
  endif()
endif()

if(SKBUILD)
  kingpost_require(Python python3-dev 3.11 COMPONENTS Interpreter Development.Module)
endif()

if(missing_packages)
  message(FATAL_ERROR "kingpost needs libraries that are missing. On Debian:\n"
                      " sudo apt-get install${missing_packages}")
endif()
