// Finding a Python interpreter, and starting the embedded package in it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/process/process.h"

namespace kingpost {

/// The first interpreter that is new enough and has the modules. The candidates are
/// KINGPOST_PYTHON, the checkout's .peers, python3 on PATH, and the system's.
std::optional<std::string> find_python(const std::string& executable,
                                       const std::vector<std::string>& modules);

/// The first that has NumPy and all that a user's file imports, or else the first with NumPy.
/// Throws Error, saying what to install, if there is none.
std::string find_python_for(const std::string& executable, const std::string& file);

/// The first that has PyTorch and the kingpost package, or else the first with PyTorch. Throws
/// Error, saying what to install, if there is none.
std::string find_python_for_models(const std::string& executable);

/// Runs `kingpost_worker.main` with the arguments.
Command python_command(const std::string& python, const std::vector<std::string>& arguments);

/// Changes whenever the embedded package does.
std::string worker_package_digest();

}  // namespace kingpost
