#include "backends/cuda/library_folders.h"

#include <cstdlib>
#include <sstream>
#include <string>

namespace kingpost::cuda {
namespace {

using Path = std::filesystem::path;

/// Relative paths are left out, since the current folder is no place to load code from.
std::vector<Path> paths_in(std::initializer_list<const char*> variables) {
  std::vector<Path> paths;
  for (const char* variable : variables) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    std::istringstream list(value != nullptr ? value : "");
    for (std::string each; std::getline(list, each, ':');) {
      if (each.starts_with('/')) paths.emplace_back(each);
    }
  }
  return paths;
}

std::vector<Path> package_folders() {
  std::vector<Path> prefixes;
  for (const Path& python : paths_in({"KINGPOST_PYTHON"})) {
    prefixes.push_back(python.parent_path() / "..");
  }
  for (const Path& prefix : paths_in({"VIRTUAL_ENV", "CONDA_PREFIX"})) prefixes.push_back(prefix);
  for (const Path& home : paths_in({"HOME"})) prefixes.push_back(home / ".local");
  for (const Path& programs : paths_in({"PATH"})) prefixes.push_back(programs / "..");

  std::vector<Path> folders = paths_in({"PYTHONPATH"});
  for (const Path& prefix : prefixes) {
    std::error_code ignored;
    for (const Path& entry : std::filesystem::directory_iterator(prefix / "lib", ignored)) {
      if (!entry.filename().string().starts_with("python3")) continue;
      folders.insert(folders.end(), {entry / "site-packages", entry / "dist-packages"});
    }
  }
  return folders;
}

}  // namespace

std::vector<Path> library_folders(const Path& toolkit, int major) {
  std::vector<Path> toolkits = paths_in({"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"});
  toolkits.insert(toolkits.begin(), toolkit);
  toolkits.emplace_back("/usr/local/cuda");
  std::vector<Path> folders;
  for (const Path& each : toolkits) folders.insert(folders.end(), {each / "lib64", each / "lib"});
  for (const Path& packages : package_folders()) {
    folders.push_back(packages / "nvidia" / ("cu" + std::to_string(major)) / "lib");
    folders.push_back(packages / "nvidia/cublas/lib");
  }
  return folders;
}

}  // namespace kingpost::cuda
