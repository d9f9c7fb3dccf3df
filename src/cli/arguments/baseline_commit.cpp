#include "cli/arguments/baseline_commit.h"

#include <filesystem>

#include "base/error.h"
#include "cli/output/git.h"
#include "harness/files.h"
#include "harness/process/process.h"
#include "harness/process/tool.h"

namespace kingpost::cli {

void check_out_baseline(Settings& settings) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (settings.baseline.empty() || settings.kernels.empty() ||
      fs::exists(settings.baseline, error)) {
    return;
  }
  const fs::path kernel = fs::canonical(settings.kernels.front(), error);
  const std::string top = error ? "" : repository_folder(kernel.parent_path());
  const std::string commit = top.empty() ? "" : resolve_commit(settings.baseline, top);
  if (commit.empty()) {
    reject("--baseline {}: this is neither a file nor a commit of the kernel's repository",
           settings.baseline);
  }
  if (settings.kernels.size() > 1) reject("--baseline with a commit takes just one --kernel");

  const fs::path folder = unique_path_in(cache_folder());
  settings.baseline_copy = std::shared_ptr<const std::string>(
      new std::string(folder / "tree" / kernel.lexically_relative(fs::canonical(top))),
      [folder](const std::string* path) {
        std::error_code ignored;
        fs::remove_all(folder, ignored);
        delete path;
      });
  fs::create_directories(folder);
  // With an index of its own, so that the user's is left alone.
  for (const std::vector<std::string>& words :
       {std::vector<std::string>{"read-tree", commit},
        {"checkout-index", "--all", fmt::format("--prefix={}/tree/", folder.string())}}) {
    std::vector<std::string> command{"env", "GIT_INDEX_FILE=" + (folder / "index").string(), "git",
                                     "-C", top};
    command.insert(command.end(), words.begin(), words.end());
    const ToolReply reply = run_tool({command});
    if (!reply.succeeded) reject("--baseline {}: {}", settings.baseline, reply.errors);
  }
  if (!fs::exists(*settings.baseline_copy, error)) {
    reject("--baseline {}: that commit has no {}", settings.baseline, settings.kernels.front());
  }
}

}  // namespace kingpost::cli
