#include "harness/dumps/dump_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "harness/cases/computation.h"
#include "harness/files.h"

namespace kingpost {
namespace {

namespace fs = std::filesystem;

constexpr const char* dump_note_name = ".kingpost-dump";

struct DumpNote {
  std::string owner{};  ///< A digest. Empty if the folder has no note.
  std::set<std::string> files{};
};

DumpNote read_dump_note(const fs::path& folder) {
  DumpNote note;
  std::ifstream stream(folder / dump_note_name);
  std::getline(stream, note.owner);
  for (std::string name; std::getline(stream, name);) note.files.insert(name);
  return note;
}

void write_dump_note(const fs::path& folder, const DumpNote& note) {
  std::ofstream stream(folder / dump_note_name);
  stream << note.owner << '\n';
  for (const std::string& name : note.files) stream << name << '\n';
  if (!stream.flush()) fail_to("write in " + folder.string());
}

std::set<std::string> npy_files_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.filename().string().ends_with(".npy")) names.insert(path.filename());
  }
  return names;
}

/// Names come from suite files and commands, and must not lead out of the dump's folder.
std::string dump_folder_name(std::string name) {
  std::size_t length = std::min<std::size_t>(name.size(), 200);
  const auto is_inside_character = [](char c) { return (c & 0xc0) == 0x80; };
  while (length > 0 && is_inside_character(name[length])) --length;
  name.resize(length);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c == '/' || c < ' '; }, '_');
  return name.empty() || name.front() == '.' ? "_" + name : name;
}

/// The first of NAME, NAME-DIGEST, NAME-DIGEST-2 and so on that `take` accepts. It is told whether
/// the folder has just been made, and is not asked about one that is another's.
fs::path claim_dump_folder(const fs::path& parent, const std::string& name,
                           const std::string& owner,
                           const std::function<bool(const fs::path&, bool is_new)>& take) {
  const std::string plain = dump_folder_name(name);
  for (int attempt = 0;; ++attempt) {
    fs::path folder = parent / plain;
    if (attempt > 0) folder += "-" + owner.substr(0, 8);
    if (attempt > 1) folder += fmt::format("-{}", attempt);
    // Of several processes, on any machines, only one makes a folder.
    const bool is_new = !exists(symlink_status(folder)) && create_directory(folder);
    if ((is_new || read_dump_note(folder).owner == owner) && take(folder, is_new)) return folder;
  }
}

}  // namespace

const fs::path& DumpFolder::folder_of(const Case& test_case) {
  const std::string owner =
      content_digest(content_digest(test_case.suite) + content_digest(test_case.name) +
                     computation_key(test_case));
  if (const auto found = held_.find(owner); found != held_.end()) return found->second;
  create_directories(root_);
  if (!locks_) locks_.emplace(root_);
  const auto take = [this](const fs::path& folder, bool is_new) {
    return (is_new || last_write_time(folder / dump_note_name) < started_) &&
           locks_->take(folder.filename().string());
  };
  const fs::path folder = claim_dump_folder(root_, test_case.name, owner, take);
  write_dump_note(folder, {owner});
  return held_[owner] = folder;
}

fs::path DumpFolder::save(const Case& test_case, const std::string& implementation,
                          const std::function<void(const fs::path&)>& write) {
  const std::string owner = content_digest(implementation);
  const auto has_only_our_tensors = [](const fs::path& folder, bool /*is_new*/) {
    return std::ranges::includes(read_dump_note(folder).files, npy_files_in(folder));
  };
  fs::path folder =
      claim_dump_folder(folder_of(test_case), implementation, owner, has_only_our_tensors);
  for (const std::string& name : npy_files_in(folder)) remove(folder / name);
  write(folder);
  write_dump_note(folder, {owner, npy_files_in(folder)});
  return folder;
}

}  // namespace kingpost
