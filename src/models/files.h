// The files of a model's folder.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kingpost/source.h"

namespace kingpost::llama {

/// Whether anything has that name, even a broken link.
bool is_present(const std::filesystem::path& path);

/// The path itself if anything has it. Otherwise the snapshot in Hugging Face's cache of a model
/// with that name, if there is one.
std::filesystem::path model_folder(const std::filesystem::path& path);

/// The bytes of a regular file, as u8 [size].
SourcePtr open_bytes(const std::filesystem::path& path);

/// A whole file that is small enough to be one of a model's JSON files.
std::string read_small_file(const std::filesystem::path& path);

/// Throws if `start` begins the stub that Git leaves in place of a file that it has not fetched.
void refuse_lfs_pointer(std::string_view start);

}  // namespace kingpost::llama
