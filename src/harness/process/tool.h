// A short run of one of the system's programs, such as git or squeue.
#pragma once

#include <string>
#include <vector>

namespace kingpost {

struct ToolCall {
  /// The program is looked for in PATH.
  std::vector<std::string> argv;
  /// The variables whose `NAME=VALUE` starts with one of these are withheld from it.
  std::vector<std::string> hidden_variables{};
  /// If it is not 0, the program gets this long, even after Ctrl-C, which otherwise ends it at
  /// once.
  double seconds = 0;
};

struct ToolReply {
  bool succeeded = false;
  std::string output{};
  std::string errors{};
};

/// The program dies with us. Unlike a Process it has no keeper, so that what it sets going on
/// purpose, such as a job, stays and inherits our own TMPDIR. Throws Interrupted after Ctrl-C.
ToolReply run_tool(ToolCall call);

bool is_in_path(const std::string& program);

}  // namespace kingpost
