// What `kingpost worker` can serve.
#pragma once

#include <memory>
#include <string>

#include "harness/worker/executor.h"

namespace kingpost {

/// kingpost's own kernels.
std::unique_ptr<Executor> make_own_executor();

/// Adapts a user's shared library. It loads nothing before `prepare`, so that a fault in the
/// library is a case's result.
std::unique_ptr<Executor> make_library_executor(const std::string& path);

/// Adapts a user's WGSL shader.
std::unique_ptr<Executor> make_shader_executor(const std::string& path);

/// Whichever of those suits the file, or kingpost's own if there is none.
std::unique_ptr<Executor> make_executor(const std::string& library);

}  // namespace kingpost
