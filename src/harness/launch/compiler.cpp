#include "harness/launch/compiler.h"

#include <fmt/format.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "harness/failure.h"
#include "harness/files.h"
#include "harness/launch/sanitizers.h"
#include "harness/process/tool.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

/// The preprocessed text is read into the harness's memory.
constexpr int64_t most_preprocessed_bytes = int64_t{256} << 20;
/// The first errors are the ones that matter.
constexpr int most_compiler_lines = 40;

/// Splits as a shell does, but runs nothing.
std::vector<std::string> shell_words(const std::string& text, std::string_view origin) {
  wordexp_t expansion{};
  if (wordexp(text.c_str(), &expansion, WRDE_NOCMD) != 0) {
    reject("cannot split {} into words; quote what a shell would treat specially: {}", origin,
           text);
  }
  std::vector<std::string> words(expansion.we_wordv, expansion.we_wordv + expansion.we_wordc);
  wordfree(&expansion);
  return words;
}

void append_words(std::vector<std::string>& words, const std::vector<std::string>& more) {
  words.insert(words.end(), more.begin(), more.end());
}

/// The command in an environment variable, or else the usual one.
std::vector<std::string> chosen_compiler(const char* variable, const std::string& usual) {
  const char* chosen = std::getenv(variable);
  std::vector<std::string> words = shell_words(chosen == nullptr ? "" : chosen, variable);
  if (words.empty()) words.push_back(usual);
  return words;
}

std::vector<std::string> nvcc_words(const std::string& architecture) {
  // The toolkit's installer leaves PATH alone.
  const char* installed = "/usr/local/cuda/bin/nvcc";
  const bool on_path = is_in_path("nvcc");
  std::vector<std::string> words =
      chosen_compiler("CUDACXX", on_path || access(installed, X_OK) != 0 ? "nvcc" : installed);
  // Only with the suffix does Hopper have its own instructions, such as wgmma.
  const std::string target = architecture.empty()      ? "sm_80"
                             : architecture == "sm_90" ? "sm_90a"
                                                       : architecture;
  append_words(words, {"-std=c++20", "-O3", "-arch=" + target, "-Xcompiler=-fPIC", "-shared",
                       "-DKINGPOST_CUDA_KERNEL"});
  return words;
}

std::vector<std::string> host_words(const std::filesystem::path& source) {
  const bool is_c = source.extension() == ".c";
  std::vector<std::string> words =
      is_c ? chosen_compiler("CC", "cc") : chosen_compiler("CXX", "c++");
  append_words(words, {is_c ? "-std=gnu17" : "-std=gnu++20", "-O3", "-march=native", "-fPIC",
                       "-shared", "-pthread"});
  const std::string text = read_user_file(source, "kernel");
  if (text.find("pragma omp") != std::string::npos || text.find("<omp.h>") != std::string::npos) {
    words.emplace_back("-fopenmp");
  }
  return words;
}

bool is_cuda(const std::filesystem::path& source) { return source.extension() == ".cu"; }

/// Without this, ThreadSanitizer takes every parallel region for a race.
void show_openmp_to_sanitizer(std::vector<std::string>& words) {
  if (std::ranges::count(words, "-fopenmp") == 0 ||
      std::ranges::count(words, "-fsanitize=thread") == 0) {
    return;
  }
  append_words(words, {"-include", "kingpost/gomp_ordering.h"});
  for (const char* name :
       {"parallel", "parallel_loop_nonmonotonic_dynamic", "parallel_loop_nonmonotonic_guided",
        "barrier", "loop_end", "critical_start", "critical_end", "atomic_start", "atomic_end"}) {
    words.push_back(fmt::format("-Wl,--wrap=GOMP_{}", name));
  }
}

std::vector<std::string> compiler_words(const std::filesystem::path& source,
                                        const LaunchOptions& options) {
  std::vector<std::string> words =
      is_cuda(source) ? nvcc_words(options.cuda_architecture) : host_words(source);
  append_words(words,
               {"-I", unpack(embedded_kernel_header()), "-I", unpack(embedded_dlpack_header())});
  // The user's flags come after ours, to override them, and after the source, to link with it.
  words.push_back(source.string().starts_with('-') ? "." / source : source);
  append_words(words, shell_words(options.kernel_flags, "the kernel's flags"));
  show_openmp_to_sanitizer(words);
  words.emplace_back("-lm");
  return words;
}

std::string first_compiler_lines(const std::string& output) {
  std::size_t end = 0;
  for (int line = 0; line < most_compiler_lines && end != std::string::npos; ++line) {
    end = output.find('\n', end + 1);
  }
  const std::string lines = output.substr(0, end);
  return lines.substr(0, lines.find_last_not_of('\n') + 1);
}

std::string read_preprocessed(const std::filesystem::path& file) {
  std::error_code error;
  if (std::cmp_greater(file_size(file, error), most_preprocessed_bytes) && !error) {
    throw Failure(Status::compile_error,
                  fmt::format("with all that it includes, the kernel is over the limit of {}",
                              format_bytes(most_preprocessed_bytes)));
  }
  return read_user_file(file, "preprocessed kernel");
}

/// The linker finds those for itself, so no digest of ours would notice that one was rebuilt.
bool names_libraries(const std::string& flags) {
  return std::ranges::any_of(shell_words(flags, "the kernel's flags"), [](std::string_view word) {
    return word.starts_with("-l") || word.starts_with("-Wl,") || word.starts_with("@");
  });
}

/// A run of the compiler, whose output lasts as long as the object. That is in the cache, so that
/// it can be moved into place there, and runs side by side never see half a file.
class Compilation {
 public:
  /// Throws Failure, with the compiler's words, unless it succeeds.
  Compilation(const std::vector<std::string>& words, const std::vector<std::string>& more,
              const std::string& executable, const Limits& limits)
      : process_(command(words, more), executable) {
    if (const int status = wait(limits); status != 0) {
      throw Failure(Status::compile_error,
                    process_.output().empty()
                        ? fmt::format("{} ended with status {}", words.front(), status)
                        : first_compiler_lines(process_.output()));
    }
  }

  std::string output() const { return folder_ + "/kernel"; }

 private:
  int wait(const Limits& limits) {
    try {
      return process_.wait(limits);
    } catch (const Failure& failure) {
      throw Failure(Status::compile_error, compiler_limit_message(failure.status(), limits));
    }
  }

  Command command(std::vector<std::string> words, const std::vector<std::string>& more) const {
    append_words(words, more);
    append_words(words, {"-o", output()});
    return {.argv = std::move(words), .scratch = folder_};
  }

  std::string folder_ = unique_path_in(cache_folder());
  Process process_;
};

}  // namespace

std::string chosen_compilers(const std::vector<std::string>& kernels) {
  static const std::map<std::string, const char*> variables{
      {".c", "CC"}, {".cc", "CXX"}, {".cpp", "CXX"}, {".cxx", "CXX"}, {".cu", "CUDACXX"}};
  std::set<std::string> choices;
  for (const std::filesystem::path kernel : kernels) {
    const auto variable = variables.find(kernel.extension());
    const char* value = variable == variables.end() ? nullptr : std::getenv(variable->second);
    if (value == nullptr || *value == '\0') continue;
    choices.insert(fmt::format("{}={}", variable->second, value));
  }
  return fmt::format("{}", fmt::join(choices, " "));
}

Limits compiler_limits(CompilerKind kind, const LaunchOptions& options) {
  constexpr double usual_seconds = 300;
  constexpr double timeouts = 10;
  constexpr int64_t usual_bytes = int64_t{8} << 30;
  const double fewest_seconds = kind == CompilerKind::light ? 30 : 120;
  const int64_t fewest_bytes = int64_t{kind == CompilerKind::light ? 1 : 2} << 30;
  const double seconds = options.timeout_seconds
                             ? std::max(timeouts * *options.timeout_seconds, fewest_seconds)
                             : usual_seconds;
  const int64_t bytes =
      options.memory_limit_bytes.value_or(std::min(usual_bytes, available_memory() / 4 * 3));
  return {options.compile_timeout_seconds.value_or(seconds), std::max(bytes, fewest_bytes)};
}

bool needs_compiling(const std::filesystem::path& path) {
  constexpr std::array extensions{".c", ".cpp", ".cc", ".cxx", ".cu"};
  return std::ranges::find(extensions, path.extension()) != extensions.end();
}

std::optional<std::string> preprocessed_kernel(const std::filesystem::path& source,
                                               const LaunchOptions& options) try {
  const Compilation text(compiler_words(source, options),
                         {"-E", is_cuda(source) ? "-Xcompiler=-P" : "-P", "-w"}, options.executable,
                         compiler_limits(CompilerKind::heavy, options));
  return read_preprocessed(text.output());
} catch (const Failure&) {
  return std::nullopt;
}

std::string vectoriser_words(const std::filesystem::path& source, const LaunchOptions& options) {
  if (!needs_compiling(source) || is_cuda(source)) return "";
  // GCC's flags, and then Clang's.
  for (const char* flags : {"-fopt-info-vec-optimized-missed", "-Rpass-analysis=loop-vectorize"}) {
    std::vector<std::string> words = compiler_words(source, options);
    append_words(words, {flags, "-w", "-S", "-o", "/dev/null"});
    if (const ToolReply reply = run_tool({words}); reply.succeeded) return reply.errors;
  }
  return "";
}

CompiledKernel compile_kernel(const std::filesystem::path& source, const LaunchOptions& options) {
  std::vector<std::string> words = compiler_words(source, options);
  const Limits limits =
      compiler_limits(is_cuda(source) ? CompilerKind::heavy : CompilerKind::light, options);
  try {
    // With -dD the text has the macros that give the compiler's version and the processor.
    const std::string host = is_cuda(source) ? "-Xcompiler=" : "";
    std::string recipe = read_preprocessed(
        Compilation(words, {"-E", host + "-dD", host + "-P", "-w"}, options.executable, limits)
            .output());
    if (recipe.find("#define __clang__ ") != std::string::npos && !is_cuda(source)) {
      append_words(words, clang_sanitizer_words(words));
    }
    for (const std::string& word : words) {
      if (word == source.string()) continue;
      // A word may name an object file or another source.
      std::error_code ignored;
      const bool is_file = std::filesystem::is_regular_file(word, ignored);
      recipe += '\n' + (is_file ? read_user_file(word, "file") : word);
    }

    if (is_cuda(source)) recipe += read_user_file(source, "kernel");
    const std::string digest = content_digest(recipe);
    // Its lines, which crashes and profiles show, are no part of its identity.
    const std::string with_lines =
        content_digest(digest + absolute(source).string() + read_user_file(source, "kernel"));
    const std::filesystem::path library = cache_folder() / (with_lines.substr(0, 24) + ".so");
    // nvcc preprocesses only the device's side, so its digest may miss a change to a header.
    if (is_cuda(source) || names_libraries(options.kernel_flags) || !exists(library)) {
      std::filesystem::rename(Compilation(words, {"-g"}, options.executable, limits).output(),
                              library);
    }
    return {.library = library, .digest = digest};
  } catch (const Failure& failure) {
    return {.digest = content_digest(read_user_file(source, "kernel")), .error = failure.what()};
  }
}

}  // namespace kingpost
