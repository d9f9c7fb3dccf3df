#include "harness/launch/sanitizers.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "harness/files.h"
#include "harness/process/tool.h"
#include "harness/worker/frame.h"

namespace kingpost {
namespace {

/// Such as libasan.so.8 or libclang_rt.asan-x86_64.so.
bool names_a_runtime(std::string_view text) {
  return text.find("san.so") != std::string_view::npos ||
         text.find("libclang_rt.") != std::string_view::npos;
}

/// In the order in which they were linked.
std::vector<std::string> runtimes_of(const std::filesystem::path& library) {
  std::vector<std::string> runtimes;
  if (!names_a_runtime(read_user_file(library, "kernel"))) return runtimes;
  std::istringstream lines(run_tool({.argv = {"ldd", absolute(library)}}).output);
  for (std::string line; std::getline(lines, line);) {
    // "NAME => PATH (ADDRESS)"
    const std::size_t arrow = line.find(" => /");
    if (arrow == std::string::npos || !names_a_runtime(line.substr(0, arrow))) continue;
    const std::size_t path = line.find('/', arrow);
    runtimes.push_back(line.substr(path, line.rfind(" (") - path));
  }
  return runtimes;
}

/// The user's own value comes after ours, and so overrides it.
void prepend_to_variable(Command& command, const char* name, const std::string& ours) {
  const char* theirs = std::getenv(name);
  command.environment[name] = theirs == nullptr ? ours : ours + ":" + theirs;
}

/// Of <sanitizer/asan_interface.h>.
struct AsanInterface {
  using Marker = void (*)(const volatile void*, std::size_t);
  using Finder = void* (*)(const void*, std::size_t);

  Marker poison = reinterpret_cast<Marker>(dlsym(RTLD_DEFAULT, "__asan_poison_memory_region"));
  Marker unpoison = reinterpret_cast<Marker>(dlsym(RTLD_DEFAULT, "__asan_unpoison_memory_region"));
  Finder first_poisoned =
      reinterpret_cast<Finder>(dlsym(RTLD_DEFAULT, "__asan_region_is_poisoned"));
};

const AsanInterface& asan_interface() {
  static const AsanInterface found;
  return found;
}

}  // namespace

std::vector<std::string> clang_sanitizer_words(const std::vector<std::string>& command) {
  const auto asks = [](std::string_view word) { return word.starts_with("-fsanitize="); };
  if (std::ranges::none_of(command, asks)) return {};
  // A launcher such as ccache may come before the compiler.
  std::vector<std::string> query(
      command.begin(),
      std::ranges::find_if(command, [](const auto& word) { return word.starts_with('-'); }));
  query.emplace_back("-print-runtime-dir");
  const std::string folder = run_tool({.argv = query}).output;
  return {"-shared-libsan", "-Xlinker", "-rpath", "-Xlinker", folder.substr(0, folder.find('\n'))};
}

void start_with_sanitizers(Command& worker, const std::filesystem::path& library) {
  const std::vector<std::string> runtimes = runtimes_of(library);
  if (runtimes.empty()) return;
  prepend_to_variable(worker, "LD_PRELOAD", fmt::format("{}", fmt::join(runtimes, ":")));
  // A kernel has no hook in which to free its state, and CUDA's driver maps the shadow's gap.
  prepend_to_variable(worker, "ASAN_OPTIONS",
                      "detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0");
  prepend_to_variable(worker, "UBSAN_OPTIONS", "halt_on_error=1:print_summary=1");
  prepend_to_variable(worker, "TSAN_OPTIONS", "halt_on_error=1");
}

bool has_address_sanitizer() { return asan_interface().poison != nullptr; }

PoisonedBands::~PoisonedBands() {
  for (const std::span<const char> band : bands_) {
    asan_interface().unpoison(band.data(), band.size());
  }
}

void PoisonedBands::surround(const void* data, int64_t bytes) {
  poison(static_cast<const char*>(data) - guard_band_bytes);
  follow(data, bytes);
}

void PoisonedBands::follow(const void* data, int64_t bytes) {
  poison(static_cast<const char*>(data) + bytes);
}

// Up to what is poisoned already, such as the end of the block, which must stay so afterwards.
void PoisonedBands::poison(const char* start) {
  constexpr std::uintptr_t granule = 8;
  const char* end =
      static_cast<const char*>(asan_interface().first_poisoned(start, guard_band_bytes));
  if (end == nullptr) end = start + guard_band_bytes;
  end -= reinterpret_cast<std::uintptr_t>(end) % granule;
  if (end <= start) return;
  bands_.emplace_back(start, end);
  asan_interface().poison(start, end - start);
}

}  // namespace kingpost
