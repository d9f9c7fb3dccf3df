// Compiling a user's C, C++ or CUDA kernel into a shared library.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "harness/launch/commands.h"

namespace kingpost {

struct CompiledKernel {
  /// In the cache. Empty if there is an error.
  std::filesystem::path library{};
  /// Covers the source, all that it includes, the compiler and the flags.
  std::string digest{};
  /// The compiler's words.
  std::optional<std::string> error{};
};

/// What the environment chooses for these kernels in place of the usual compilers: "CC=clang".
std::string chosen_compilers(const std::vector<std::string>& kernels);

/// nvcc and the compilers that Python starts are heavy: an empty kernel may take them a minute.
enum class CompilerKind : std::uint8_t { light, heavy };

/// These follow --timeout and --memory-limit, but never so low that an ordinary kernel fails.
Limits compiler_limits(CompilerKind kind, const LaunchOptions& options);

CompiledKernel compile_kernel(const std::filesystem::path& source, const LaunchOptions& options);

/// Whether `compile_kernel` takes it.
bool needs_compiling(const std::filesystem::path& path);

/// The text that the compiler sees. Empty if there is an error.
std::optional<std::string> preprocessed_kernel(const std::filesystem::path& source,
                                               const LaunchOptions& options);

/// What the compiler says about vectorising the loops of a C or C++ kernel. Empty for any other.
std::string vectoriser_words(const std::filesystem::path& source, const LaunchOptions& options);

}  // namespace kingpost
