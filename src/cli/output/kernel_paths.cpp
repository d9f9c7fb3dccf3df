#include "cli/output/kernel_paths.h"

#include <filesystem>

#include "cli/output/git.h"

namespace kingpost::cli {
namespace {

/// Looks `depth` folders down. A deeper namesake will find this kernel when it is run itself, so
/// the two still differ. A baseline is the same kernel, and so is a copy in another checkout.
bool has_namesake(const std::filesystem::path& folder, std::ptrdiff_t depth,
                  const std::filesystem::path& kernel, const std::string& baseline) {
  std::error_code error;
  const std::filesystem::path file = folder / kernel.filename();
  if (is_regular_file(file, error) && !equivalent(file, kernel, error) &&
      !equivalent(file, baseline, error)) {
    return true;
  }
  if (depth == 0) return false;
  for (const std::filesystem::path& inner : std::filesystem::directory_iterator(folder, error)) {
    if (!is_directory(inner, error) || exists(inner / ".git", error)) continue;
    if (has_namesake(inner, depth - 1, kernel, baseline)) return true;
  }
  return false;
}

}  // namespace

std::map<std::string, std::string> paths_of_namesakes(const Settings& settings) {
  std::map<std::string, std::string> paths;
  for (const std::string& typed : settings.kernels) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(typed, error)) continue;
    const std::filesystem::path file = std::filesystem::absolute(typed);
    const std::filesystem::path kernel = canonical(file.parent_path()) / file.filename();
    std::filesystem::path top = repository_folder(kernel.parent_path());
    if (top.empty()) top = std::filesystem::current_path();
    const std::filesystem::path place = kernel.lexically_relative(top);
    if (place.empty() || *place.begin() == "..") continue;
    const std::ptrdiff_t depth = std::distance(place.begin(), place.end()) - 1;
    if (has_namesake(top, depth, kernel, settings.baseline)) paths[typed] = place;
  }
  return paths;
}

}  // namespace kingpost::cli
