#include "cli/output/git.h"

#include <cstdlib>
#include <filesystem>

#include "harness/process/tool.h"

namespace kingpost::cli {
namespace {

/// What git prints, without the last line end. Empty if it fails.
std::string ask_git(const std::string& folder, const std::vector<std::string>& words) {
  std::vector<std::string> command{"git", "--no-optional-locks", "--literal-pathspecs", "-C",
                                   folder};
  command.insert(command.end(), words.begin(), words.end());
  ToolReply reply = run_tool({std::move(command)});
  if (!reply.succeeded) return "";
  if (reply.output.ends_with('\n')) reply.output.pop_back();
  return std::move(reply.output);
}

std::string commit_named(const std::string& folder, const std::string& name) {
  return ask_git(folder,
                 {"rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}"});
}

/// CI services check out a commit rather than a branch, and say which branch it is for.
std::string branch_in_ci(const std::string& commit) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  if (variable("CI_COMMIT_SHA") == commit) return variable("CI_COMMIT_REF_NAME");
  if (variable("GITHUB_SHA") != commit) return "";
  const std::string pull_request = variable("GITHUB_HEAD_REF");
  return pull_request.empty() ? variable("GITHUB_REF_NAME") : pull_request;
}

}  // namespace

Revision folder_revision(const std::string& folder) {
  Revision revision{.commit = commit_named(folder, "HEAD")};
  if (revision.commit.empty()) return revision;
  revision.branch = ask_git(folder, {"branch", "--show-current"});
  if (revision.branch.empty()) revision.branch = branch_in_ci(revision.commit);
  revision.dirty = !ask_git(folder, {"status", "--porcelain", "--untracked-files=no"}).empty();
  return revision;
}

Revision file_revision(const std::string& file) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(file, error);
  if (error) return {};
  const std::string folder = path.parent_path();
  Revision revision = folder_revision(folder);
  if (revision.commit.empty() || revision.dirty) return revision;
  // A library that was built from the tracked sources is ignored, and so is not listed here.
  revision.dirty =
      !ask_git(folder, {"ls-files", "--others", "--exclude-standard", "--", path.filename()})
           .empty();
  return revision;
}

std::string repository_folder(const std::string& folder) {
  return ask_git(folder, {"rev-parse", "--show-toplevel"});
}

std::string resolve_commit(const std::string& name, const std::string& folder) {
  return commit_named(folder, name);
}

}  // namespace kingpost::cli
