#pragma once

#include <filesystem>
#include <vector>

namespace kingpost::cuda {

/// Where NVIDIA's libraries for CUDA `major` may be, besides the loader's own path: in toolkits,
/// starting with the build's, and then in the packages that pip installs with PyTorch.
std::vector<std::filesystem::path> library_folders(const std::filesystem::path& toolkit, int major);

}  // namespace kingpost::cuda
