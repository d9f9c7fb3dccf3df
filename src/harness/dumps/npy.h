// NumPy's .npy files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kingpost/source.h"

namespace kingpost {

/// A tensor's name as the start of a file name that stays inside its folder, and that no other
/// tensor's file has.
std::string npy_stem(std::string_view name);

/// NumPy has no bf16, so that type is widened to f32, which is exact.
void write_npy(const std::filesystem::path& path, const Source& source);
void write_npy(const std::filesystem::path& path, const Dims& shape, const double* values);

}  // namespace kingpost
