#include "models/files.h"

#include <cstdlib>

#include "base/error.h"
#include "base/sizes.h"
#include "text/strings.h"

namespace kingpost::llama {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::filesystem::path model_folder(const std::filesystem::path& path) {
  if (is_present(path)) return path;
  std::string name = "models";
  for (const std::filesystem::path& part : path) name += "--" + part.string();
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    const char* top = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (top == nullptr || *top == 0) continue;
    const std::filesystem::path model = std::filesystem::path(top) / below / name;
    if (!is_present(model / "refs/main")) break;
    return model / "snapshots" / trim(read_small_file(model / "refs/main"));
  }
  return path;
}

SourcePtr open_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  return file_source(path.string(), 0, {DType::u8, {size}});
}

std::string read_small_file(const std::filesystem::path& path) {
  // The largest tokenizers are an eighth of this.
  constexpr int64_t most_bytes = int64_t{256} << 20;
  const SourcePtr file = open_bytes(path);
  const int64_t size = file->type().shape[0];
  if (size > most_bytes) {
    reject("{} is over the size limit of {}", path.string(), format_bytes(most_bytes));
  }
  std::string bytes(size, '\0');
  file->read(0, size, bytes.data());
  return bytes;
}

void refuse_lfs_pointer(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) {
    reject("this is a Git LFS pointer, not the file itself; run 'git lfs pull'");
  }
}

}  // namespace kingpost::llama
