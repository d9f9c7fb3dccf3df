// Files that the harness reads: a user's, those embedded in the binary, and its cache.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "suites/embedded.h"

namespace kingpost {

/// python/kingpost_worker, kingpost/kernel.h, and the DLPack header that it includes.
std::span<const EmbeddedFile> embedded_worker_files();
std::span<const EmbeddedFile> embedded_kernel_header();
std::span<const EmbeddedFile> embedded_dlpack_header();

/// Throws Error, calling the file by `role`, if it cannot be read.
std::string read_user_file(const std::filesystem::path& path, std::string_view role);

/// The same for code, which compilers and Python cannot read as UTF-16.
std::string read_source_file(const std::filesystem::path& path, std::string_view role);

/// In order of name, at any depth, without what is hidden.
std::vector<std::filesystem::path> python_files_under(const std::filesystem::path& folder);

/// SHA-256, in hexadecimal.
std::string content_digest(std::string_view content);

/// kingpost's folder in the user's cache, or in the temporary folder if that cannot be written.
std::filesystem::path cache_folder();

/// A folder in the cache that holds the files. Its name is their digest.
std::filesystem::path unpack(std::span<const EmbeddedFile> files);

}  // namespace kingpost
