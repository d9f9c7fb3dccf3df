// The commands that start workers for peer libraries and for a user's kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/process/process.h"
#include "harness/settings.h"

namespace kingpost {

/// How to start a worker.
struct WorkerCommand {
  Command command{};
  /// A digest of the code behind it. The session adds the version from the worker's `hello`.
  std::string identity{};
  /// The compiler's words, if the kernel did not compile. Each case then reports them.
  std::optional<std::string> compile_error{};
  /// Kept until the session ends: a temporary folder with the compiled kernel, for one.
  std::shared_ptr<void> files{};
};

struct LaunchOptions {
  /// The kingpost binary. `EXECUTABLE worker LIBRARY` serves a shared library.
  std::string executable;
  /// At least 1, for the variables that size a thread pool.
  int threads = 1;
  std::string kernel_flags{};
  /// What nvcc compiles for, such as "sm_90". Empty if there is no CUDA device.
  std::string cuda_architecture{};
  /// The flags of those names, from which compilers get their limits.
  std::optional<double> timeout_seconds{};
  std::optional<double> compile_timeout_seconds{};
  std::optional<int64_t> memory_limit_bytes{};
  /// If set, Python kernels are forked from it.
  std::shared_ptr<ForkServer> forks{};
};

LaunchOptions launch_options(const Settings& settings);

/// The names that `--against` takes besides the path of a build.
std::vector<std::string> peer_names();

/// Throws Error, saying how to install it, if the peer is missing.
WorkerCommand peer_command(const std::string& name, const LaunchOptions& options);

/// Runs PyTorch models as "torch", "torch.compile" or "kingpost" does.
Command model_command(const std::string& name, const LaunchOptions& options);

/// For `LaunchOptions::forks`. It imports PyTorch if asked to, here or by KINGPOST_PRELOAD.
std::shared_ptr<ForkServer> start_fork_server(const LaunchOptions& options, const std::string& isa,
                                              bool with_torch);

/// Compiles the file if it is C, C++ or CUDA. A folder holds solutions to KernelBench problems.
/// Throws Error if it cannot be read or is of no known kind.
WorkerCommand kernel_command(const std::string& path, const LaunchOptions& options);

}  // namespace kingpost
