#include "harness/launch/commands.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "harness/files.h"
#include "harness/launch/compiler.h"
#include "harness/launch/interpreter.h"
#include "harness/launch/llama_cpp.h"
#include "harness/launch/sanitizers.h"
#include "harness/process/fork_server.h"

namespace kingpost {
namespace {

void limit_thread_pools(Command& command, int threads) {
  for (const char* name :
       {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"}) {
    command.environment[name] = std::to_string(threads);
  }
}

Command python_worker_command(const std::string& python, const std::vector<std::string>& arguments,
                              const LaunchOptions& options) {
  Command command = python_command(python, arguments);
  limit_thread_pools(command, options.threads);
  command.compilers = compiler_limits(CompilerKind::heavy, options);
  // Python's libraries allocate their results. By default glibc gives large blocks back to the
  // system, and every call would pay for page faults. These keep the heap, on huge pages.
  // The lists of small free blocks go too: the scraps that alignment leaves would stay on them,
  // and keep a large block from being used again.
  command.environment["GLIBC_TUNABLES"] =
      "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x10000000000:"
      "glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1:"
      "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0";
  return command;
}

Command library_worker_command(const std::filesystem::path& library, const LaunchOptions& options) {
  Command command{.argv = {options.executable, "worker", absolute(library)}};
  limit_thread_pools(command, options.threads);
  start_with_sanitizers(command, library);
  return command;
}

WorkerCommand solutions_command(const std::string& folder, const LaunchOptions& options) {
  std::string digests;
  for (const std::filesystem::path& file : python_files_under(folder)) {
    digests += file.filename().string() + content_digest(read_user_file(file, "solution"));
  }
  if (digests.empty()) reject("the kernel {} is not a file, nor a folder of solutions", folder);
  return {.command = python_worker_command(find_python_for_models(options.executable),
                                           {"kernel", folder}, options),
          .identity = content_digest(digests + worker_package_digest())};
}

WorkerCommand llama_cpp_command(const LaunchOptions& options) {
  const CompiledKernel driver = compile_llama_cpp_driver(options);
  const std::optional<std::string> python = find_python(options.executable, {"numpy", "gguf"});
  if (!python) {
    reject(
        "the peer llama.cpp needs the Python package gguf. Run `make peers` in a checkout, or set "
        "KINGPOST_PYTHON to a Python 3.11 or later that has it");
  }
  Command command = python_worker_command(*python, {"llama.cpp", driver.library}, options);
  return {.command = command, .identity = content_digest(driver.digest + worker_package_digest())};
}

}  // namespace

LaunchOptions launch_options(const Settings& settings) {
  return {.executable = settings.executable,
          .threads = settings.context.threads,
          .kernel_flags = settings.kernel_flags,
          .cuda_architecture = settings.cuda_architecture,
          .timeout_seconds = settings.timeout_seconds,
          .compile_timeout_seconds = settings.compile_timeout_seconds,
          .memory_limit_bytes = settings.memory_limit_bytes};
}

std::vector<std::string> peer_names() {
  return {"torch", "onnxruntime", "openvino", llama_cpp_name};
}

WorkerCommand peer_command(const std::string& name, const LaunchOptions& options) {
  if (name == llama_cpp_name) return llama_cpp_command(options);
  std::vector<std::string> modules{"numpy", name};
  if (name != "torch") modules.emplace_back("onnx");
  const std::optional<std::string> python = find_python(options.executable, modules);
  if (!python) {
    reject(
        "the peer {} is not installed. Run `make peers` in a checkout, install it with pip beside "
        "kingpost, or set KINGPOST_PYTHON to a Python 3.11 or later that has {}",
        name, name == "torch" ? name : name + " and onnx");
  }
  Command command = python_worker_command(*python, {"peer", name}, options);
  return {.command = command, .identity = worker_package_digest()};
}

Command model_command(const std::string& name, const LaunchOptions& options) {
  return python_worker_command(find_python_for_models(options.executable), {"model", name},
                               options);
}

std::shared_ptr<ForkServer> start_fork_server(const LaunchOptions& options, const std::string& isa,
                                              bool with_torch) {
  const char* asked = std::getenv("KINGPOST_PRELOAD");
  const std::string preloaded = with_torch ? "torch" : asked != nullptr ? asked : "";
  const std::string python = find_python(options.executable, {"numpy"}).value_or("python3");
  return std::make_shared<ForkServer>(
      python_worker_command(python, {"forks", isa, preloaded}, options), options.executable);
}

WorkerCommand kernel_command(const std::string& path, const LaunchOptions& options) {
  const std::filesystem::path file = path;
  if (std::error_code ignored; is_directory(file, ignored)) return solutions_command(path, options);
  const bool is_source =
      needs_compiling(file) || file.extension() == ".py" || file.extension() == ".wgsl";
  const std::string content =
      is_source ? read_source_file(file, "kernel") : read_user_file(file, "kernel");
  if (file.extension() == ".py" && options.forks) {
    return {.command = {.argv = {path},
                        .compilers = compiler_limits(CompilerKind::heavy, options),
                        .forked_by = options.forks},
            .identity = content_digest(content + worker_package_digest())};
  }
  if (file.extension() == ".py") {
    const std::string python = find_python_for(options.executable, path);
    return {.command = python_worker_command(python, {"kernel", path}, options),
            .identity = content_digest(content + worker_package_digest())};
  }
  if (needs_compiling(file)) {
    const CompiledKernel compiled = compile_kernel(file, options);
    if (compiled.error) return {.identity = compiled.digest, .compile_error = compiled.error};
    return {.command = library_worker_command(compiled.library, options),
            .identity = compiled.digest};
  }
  if (!is_source && !content.starts_with("\177ELF")) {
    reject("the kernel {} is not a .py, .c, .cpp, .cu or .wgsl file, nor a shared library", path);
  }
  return {.command = library_worker_command(file, options), .identity = content_digest(content)};
}

}  // namespace kingpost
