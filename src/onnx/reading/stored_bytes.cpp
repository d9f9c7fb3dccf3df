#include "onnx/reading/stored_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "onnx/known.h"

namespace kingpost::onnx {
namespace {

class StoredTensor final : public Source {
 public:
  StoredTensor(const TensorType& type, std::shared_ptr<const StoredBytes> bytes, int64_t offset)
      : Source(type), bytes_(std::move(bytes)), offset_(offset) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t size = element_size(type().dtype);
    bytes_->read(offset_ + first * size, count * size, static_cast<char*>(out));
  }

 private:
  std::shared_ptr<const StoredBytes> bytes_;
  int64_t offset_;
};

[[noreturn]] void fail_to_read(const std::string& path) {
  fail(ErrorKind::runtime, "cannot read {}: {}", path, std::generic_category().message(errno));
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for its writer.
StoredBytes::StoredBytes(const std::filesystem::path& file)
    : path_(file), file_(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (file_ < 0) fail_to_read(path_);
  if (fstat(file_, &opened_) == 0 && S_ISREG(opened_.st_mode)) return;
  close(file_);
  reject("{} is not a regular file", path_);
}

StoredBytes::~StoredBytes() {
  if (file_ >= 0) close(file_);
}

std::shared_ptr<const std::string_view> StoredBytes::mapped() const {
  if (file_ < 0 || size() == 0) return std::make_shared<std::string_view>(contents_);
  void* start = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, file_, 0);
  if (start == MAP_FAILED) fail_to_read(path_);
  return {new std::string_view(static_cast<char*>(start), size()),
          [start](const std::string_view* view) {
            munmap(start, view->size());
            delete view;
          }};
}

void StoredBytes::read(int64_t offset, int64_t count, char* out) const {
  if (file_ < 0) {
    contents_.copy(out, count, offset);
    return;
  }
  for (int64_t done = 0, got = -1; done < count && got != 0; done += std::max<int64_t>(got, 0)) {
    got = pread(file_, out + done, count - done, offset + done);
    if (got < 0 && errno != EINTR) fail_to_read(path_);
  }
  struct stat now {};
  if (fstat(file_, &now) != 0) fail_to_read(path_);
  if (now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    fail(ErrorKind::runtime,
         "{} has changed since it was loaded, and its weights are needed. Load it again", path_);
  }
}

SourcePtr StoredBytes::source(int64_t offset, const TensorType& type) const {
  constexpr int64_t most_held_bytes = 4096;
  SourcePtr stored = std::make_shared<StoredTensor>(type, shared_from_this(), offset);
  return byte_size(type) > most_held_bytes ? stored : known_tensor(type, bytes_in(*stored));
}

}  // namespace kingpost::onnx
