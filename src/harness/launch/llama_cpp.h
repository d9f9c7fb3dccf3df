// Finding llama.cpp, and compiling the driver through which its peer calls it.
#pragma once

#include "harness/launch/compiler.h"

namespace kingpost {

inline constexpr const char* llama_cpp_name = "llama.cpp";

/// Looks in KINGPOST_LLAMA_CPP, the checkout's .peers, the active conda environment and the
/// system's folders. Throws Error, saying what to do, if it is missing or the driver does not
/// compile against it.
CompiledKernel compile_llama_cpp_driver(const LaunchOptions& options);

}  // namespace kingpost
