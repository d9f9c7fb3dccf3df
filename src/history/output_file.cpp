#include "history/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "harness/files.h"

namespace kingpost {
namespace {

[[noreturn]] void cannot_write(const std::string& name, int error_number) {
  fail(ErrorKind::runtime, "cannot write {}: {}", name,
       std::generic_category().message(error_number));
}

bool is_open_as(const struct stat& file, int descriptor) {
  struct stat open_file {};
  return fstat(descriptor, &open_file) == 0 && open_file.st_dev == file.st_dev &&
         open_file.st_ino == file.st_ino;
}

/// Whether there is nothing to lose: no file, or one as `mktemp` or `echo >FILE` leaves it.
bool is_vacant(const std::filesystem::path& path) {
  std::error_code error;
  if (!exists(path, error)) return true;
  if (!is_regular_file(path, error)) return false;
  std::ifstream stream(path, std::ios::binary);
  return (stream >> std::ws).eof();
}

/// Processes on two machines that share a folder may have the same id, so the name is in it too.
std::filesystem::path draft_path(const std::filesystem::path& target) {
  return target.parent_path() /
         fmt::format(".kingpost-{}-{:x}.part", getpid(), hash_value(target.filename()));
}

/// A new file beside the target, which is removed unless it takes the target's place. Where the
/// file system allows, it has no name until it is whole, so that a kill leaves nothing.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& target)
      : target_(target),
        path_(draft_path(target)),
        file_(open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)),
        is_unnamed_(is_open() && access(handle().c_str(), F_OK) == 0) {
    unlink(path_.c_str());
    if (is_unnamed_) return;
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  bool is_open() const { return file_.get() >= 0; }

  bool fill(std::string_view text) const {
    struct stat old {};
    if (stat(target_.c_str(), &old) == 0) fchmod(file_.get(), old.st_mode & ACCESSPERMS);
    return write_fully(file_.get(), text) && fsync(file_.get()) == 0;
  }

  bool replace_target() const {
    if (is_unnamed_ &&
        linkat(AT_FDCWD, handle().c_str(), AT_FDCWD, path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
    return rename(path_.c_str(), target_.c_str()) == 0;
  }

 private:
  std::string handle() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  std::filesystem::path target_;
  std::filesystem::path path_;
  Descriptor file_;
  bool is_unnamed_;
};

}  // namespace

std::error_code make_folder_for(const std::filesystem::path& file) {
  std::error_code error;
  const std::filesystem::path folder = absolute(file).parent_path();
  if (create_directories(folder, error) && folder.filename() == ".kingpost") {
    std::ofstream(folder / ".gitignore") << "*\n";
  }
  return error;
}

std::filesystem::path link_target(const std::filesystem::path& name) {
  constexpr int most_links = 40;
  std::error_code error;
  std::filesystem::path path = absolute(name);
  for (int links = 0; links < most_links && is_symlink(path, error); ++links) {
    path = path.parent_path() / read_symlink(path);
  }
  const std::filesystem::path resolved = weakly_canonical(path, error);
  return error ? path : resolved;
}

bool write_fully(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(written);
  }
  return true;
}

OutputInUse::OutputInUse(const std::string& name)
    : Error(ErrorKind::runtime,
            fmt::format("cannot write {}: another kingpost is running and writing it; wait for "
                        "that, or choose another name",
                        name)) {}

OutputFile::OutputFile(std::string name, const OutputKind& kind) : name_(std::move(name)) {
  struct stat file {};
  const bool exists =
      (name_ == "-" ? fstat(STDOUT_FILENO, &file) : stat(name_.c_str(), &file)) == 0;
  if (!exists && errno != ENOENT) cannot_write(name_, errno);
  if (exists && S_ISDIR(file.st_mode)) cannot_write(name_, EISDIR);
  if (exists && S_ISBLK(file.st_mode)) reject("cannot write {}: it is a disk", name_);

  // /dev/stdout may lead to a regular file that the shell holds open, which must not be replaced.
  const bool is_output = exists && is_open_as(file, STDOUT_FILENO);
  const bool is_error = exists && is_open_as(file, STDERR_FILENO);
  if (is_output || is_error || (exists && !S_ISREG(file.st_mode))) {
    is_standard_output_ = is_output && !S_ISCHR(file.st_mode);
    stream_ = Descriptor(is_output || is_error
                             ? fcntl(is_output ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                             : open(name_.c_str(), O_WRONLY | O_CLOEXEC));
    if (!is_stream()) cannot_write(name_, errno);
    return;
  }

  if (exists && access(name_.c_str(), R_OK | W_OK) != 0) cannot_write(name_, errno);
  target_ = link_target(name_);
  if (const Draft trial(target_); !trial.is_open()) cannot_write(name_, errno);
  reserve(kind);
}

void OutputFile::reserve(const OutputKind& kind) {
  lock_ = NameLocks(target_.parent_path());
  if (!lock_.take(target_.filename().string())) throw OutputInUse(name_);
  if (is_vacant(target_)) return;
  if (kind.matches && !kind.matches(target_)) {
    reject(
        "cannot write {}: that would overwrite a file which is not {}; choose another name, or "
        "remove it",
        name_, kind.name);
  }
  const std::string text = read_user_file(target_, "file");
  known_size_ = text.size();
  known_hash_ = std::hash<std::string_view>()(text);
}

// The lock binds neither other programs nor other machines.
bool OutputFile::is_unchanged() const {
  std::error_code error;
  return is_vacant(target_) ||
         (file_size(target_, error) == known_size_ &&
          std::hash<std::string_view>()(read_user_file(target_, "file")) == known_hash_);
}

void OutputFile::write(std::string_view text) {
  if (is_stream()) {
    if (!write_fully(stream_.get(), text) && errno != EPIPE) cannot_write(name_, errno);
    return;
  }
  const Draft draft(target_);
  if (!draft.is_open() || !draft.fill(text)) cannot_write(name_, errno);
  if (!is_unchanged()) {
    fail(ErrorKind::runtime,
         "cannot write {}: something else has written it meanwhile, so it is left as it is", name_);
  }
  if (!draft.replace_target()) cannot_write(name_, errno);
  known_size_ = text.size();
  known_hash_ = std::hash<std::string_view>()(text);
}

}  // namespace kingpost
