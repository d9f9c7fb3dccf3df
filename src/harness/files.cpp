#include "harness/files.h"

#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "harness/process/process.h"

namespace kingpost {
namespace {

bool make_writable_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  return !error && access(folder.c_str(), W_OK) == 0;
}

/// Code is run from this folder, so nobody else may have made it.
std::filesystem::path private_temporary_folder() {
  auto folder = std::filesystem::temp_directory_path() / fmt::format("kingpost-{}", geteuid());
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail(ErrorKind::runtime, "cannot use {} as a cache; set XDG_CACHE_HOME to a folder of yours",
         folder.string());
  }
  return folder;
}

/// Under another name at first, so that runs side by side never see half a file.
void write_embedded_file(const std::filesystem::path& path, std::string_view content) {
  std::filesystem::create_directories(path.parent_path());
  const std::string draft = unique_path_in(path.parent_path());
  if (!(std::ofstream(draft, std::ios::binary) << content << std::flush)) {
    unlink(draft.c_str());
    fail_to("write " + path.string());
  }
  std::filesystem::rename(draft, path);
}

}  // namespace

std::string read_user_file(const std::filesystem::path& path, std::string_view role) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) reject("cannot read the {} {}: {}", role, path.string(), error.message());
  if (!is_regular_file(status)) reject("the {} {} is not a file", role, path.string());
  const std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    reject("cannot read the {} {}: {}", role, path.string(),
           std::generic_category().message(errno));
  }
  std::ostringstream content;
  content << stream.rdbuf();
  return std::move(content).str();
}

std::string read_source_file(const std::filesystem::path& path, std::string_view role) {
  std::string text = read_user_file(path, role);
  if (text.find('\0') != std::string::npos) {
    reject("the {} {} has a zero byte, so it is UTF-16 or is not text; save it as UTF-8", role,
           path.string());
  }
  return text;
}

std::vector<std::filesystem::path> python_files_under(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->path().extension() == ".py" && entry->is_regular_file(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (error) reject("cannot read all of the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

std::string content_digest(std::string_view content) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
  SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(), bytes.data());
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

std::filesystem::path cache_folder() {
  for (const auto& [variable, suffix] :
       {std::pair{"XDG_CACHE_HOME", "kingpost"}, std::pair{"HOME", ".cache/kingpost"}}) {
    const char* base = std::getenv(variable);
    if (base == nullptr || *base != '/') continue;
    std::filesystem::path folder = std::filesystem::path(base) / suffix;
    if (make_writable_folder(folder)) return folder;
  }
  return private_temporary_folder();
}

std::filesystem::path unpack(std::span<const EmbeddedFile> files) {
  std::string listing;
  for (const EmbeddedFile& file : files) {
    listing += fmt::format("{} {}\n", content_digest(file.content), file.name);
  }
  std::filesystem::path folder = cache_folder() / content_digest(listing).substr(0, 24);
  // File by file, so that a cache which was partly cleaned is mended.
  for (const EmbeddedFile& file : files) {
    const std::filesystem::path path = folder / file.name;
    if (!exists(path)) write_embedded_file(path, file.content);
  }
  return folder;
}

}  // namespace kingpost
