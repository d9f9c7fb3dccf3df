// Code that is not ours: peer libraries, and a user's kernels and task files.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/checking/oracle.h"
#include "harness/process/process.h"
#include "harness/worker/implementation.h"
#include "suites/case.h"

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

struct ForeignOptions {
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
};

/// The names that `--against` takes besides the path of a build.
std::vector<std::string> peer_names();

/// Throws Error, saying how to install it, if the peer is missing.
WorkerCommand peer_command(const std::string& name, const ForeignOptions& options);

/// The rivals on a PyTorch model.
inline constexpr const char* eager_name = "torch";
inline constexpr const char* inductor_name = "torch.compile";

/// Runs PyTorch models as one of those rivals does, or as "kingpost" does.
Command model_command(const std::string& name, const ForeignOptions& options);

/// Compiles the file if it is C, C++ or CUDA. A folder holds solutions to KernelBench problems.
/// Throws Error if it cannot be read or is of no known kind.
WorkerCommand kernel_command(const std::string& path, const ForeignOptions& options);

/// Adapts a user's shared library. It loads nothing before `prepare`, so that a fault in the
/// library is a case's result.
std::unique_ptr<Implementation> make_library_implementation(const std::string& path);

/// Adapts a user's WGSL shader.
std::unique_ptr<Implementation> make_shader_implementation(const std::string& path);

/// For each request to a task file's code, from `--timeout` and the limit of memory if given.
Limits task_limits(std::optional<double> timeout_seconds = {},
                   std::optional<int64_t> memory_bytes = {});

/// For a case with a `task_file`. The case and `parallel` must outlive the oracle. Whatever it
/// throws makes the case `invalid_reference`.
std::unique_ptr<Oracle> make_task_oracle(const Case& test_case, std::uint64_t seed,
                                         Parallel& parallel, const Limits& limits = task_limits());

/// Runs a Python file with `get_inputs()` and `forward(...)` to learn its shapes and cost.
Suite load_task_suite(const std::string& path, const Limits& limits = task_limits());

/// Whether this is a KernelBench problem file, or a folder that has some. It runs no code.
bool is_model_suite(const std::string& path);

/// Runs the problems that the filters select, to learn their shapes and costs. The others are
/// given by name only.
Suite load_model_suite(const std::string& path, const std::vector<std::string>& filters,
                       const Limits& limits = task_limits());

}  // namespace kingpost
