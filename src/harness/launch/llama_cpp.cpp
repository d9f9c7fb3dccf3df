#include "harness/launch/llama_cpp.h"

#include <cstdlib>

#include "base/error.h"
#include "harness/files.h"

namespace kingpost {
namespace {

bool holds_llama_cpp(const std::filesystem::path& prefix) {
  std::error_code ignored;
  return exists(prefix / "include/llama.h", ignored) && exists(prefix / "lib/libllama.so", ignored);
}

std::filesystem::path find_llama_cpp(const std::filesystem::path& executable) {
  if (const char* chosen = std::getenv("KINGPOST_LLAMA_CPP"); chosen != nullptr && *chosen != 0) {
    if (holds_llama_cpp(chosen)) return std::filesystem::absolute(chosen);
    reject("KINGPOST_LLAMA_CPP is {}, which lacks include/llama.h or lib/libllama.so", chosen);
  }
  std::vector<std::filesystem::path> prefixes;
  // The binary is in build/, or in a preset's folder under that.
  const std::filesystem::path above = executable.parent_path().parent_path();
  for (const std::filesystem::path& checkout : {above, above.parent_path()}) {
    prefixes.push_back(checkout / ".peers/llama.cpp-native");
    prefixes.push_back(checkout / ".peers/llama.cpp");
  }
  if (const char* conda = std::getenv("CONDA_PREFIX")) prefixes.emplace_back(conda);
  prefixes.insert(prefixes.end(), {"/usr/local", "/usr"});
  for (const std::filesystem::path& prefix : prefixes) {
    if (holds_llama_cpp(prefix)) return prefix;
  }
  reject(
      "the peer llama.cpp is not installed. Run `make peers` in a checkout, or set "
      "KINGPOST_LLAMA_CPP to a folder with its include/llama.h and lib/libllama.so");
}

std::string as_shell_word(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

}  // namespace

CompiledKernel compile_llama_cpp_driver(const LaunchOptions& options) {
  const std::filesystem::path prefix = find_llama_cpp(options.executable);
  // The system's C++ library may be too old for llama.cpp, so the driver must not load it first.
  const std::string flags = fmt::format(
      "-I {0} -L {1} -Xlinker -rpath -Xlinker {1} -Wl,--as-needed -fno-exceptions -lllama -lggml "
      "-lggml-base -Wno-deprecated-declarations",
      as_shell_word(prefix / "include"), as_shell_word(prefix / "lib"));
  CompiledKernel driver =
      compile_kernel(unpack(embedded_worker_files()) / "kingpost_worker/peers/llama_cpp/driver.cpp",
                     {options.executable, options.threads, flags});
  if (driver.error) {
    reject("the driver for the llama.cpp in {} does not compile:\n{}", prefix.string(),
           *driver.error);
  }
  return driver;
}

}  // namespace kingpost
