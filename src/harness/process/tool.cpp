#include "harness/process/tool.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "harness/process/descriptor.h"
#include "harness/process/interrupt.h"
#include "harness/process/keeper.h"
#include "harness/timing/stopwatch.h"
#include "suites/text.h"

namespace kingpost {
namespace {

/// A file and not a pipe, which would stay open in whatever the program leaves running.
class CapturedStream {
 public:
  CapturedStream() : file_(memfd_create("kingpost-output", MFD_CLOEXEC)) {
    if (file_.get() < 0) fail_to("start a process");
  }

  int descriptor() const { return file_.get(); }

  std::string text() const {
    std::string text;
    std::array<char, 4096> block{};
    for (ssize_t got = 0;
         (got = pread(file_.get(), block.data(), block.size(), text.size())) > 0;) {
      text.append(block.data(), got);
    }
    return text;
  }

 private:
  Descriptor file_;
};

pid_t start_tool(ToolCall& call, const CapturedStream& output, const CapturedStream& errors) {
  std::vector<char*> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto hides_it = [text = std::string_view(*entry)](const std::string& start) {
      return text.starts_with(start);
    };
    if (std::ranges::none_of(call.hidden_variables, hides_it)) variables.push_back(*entry);
  }
  variables.push_back(nullptr);
  const std::vector<char*> words = c_strings(call.argv);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_to("run " + call.argv.front());
  // In a group of its own, a second Ctrl-C does not stop it from cleaning up after the first.
  setpgid(child, child);
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(output.descriptor(), STDOUT_FILENO);
  dup2(errors.descriptor(), STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (getppid() == parent) execvpe(words.front(), words.data(), variables.data());
  _exit(127);
}

void kill_tool(pid_t tool) {
  kill(-tool, SIGKILL);
  waitpid(tool, nullptr, 0);
}

}  // namespace

ToolReply run_tool(ToolCall call) {
  const CapturedStream output;
  const CapturedStream errors;
  const pid_t tool = start_tool(call, output, errors);
  const Stopwatch watch;
  int status = -1;
  while (waitpid(tool, &status, WNOHANG) == 0) {
    if (call.seconds > 0 && watch.seconds() > call.seconds) {
      kill_tool(tool);
      return {false, "", fmt::format("no answer within {} s", call.seconds)};
    }
    try {
      if (call.seconds == 0) throw_if_interrupted();
    } catch (const Interrupted&) {
      kill_tool(tool);
      throw;
    }
    usleep(static_cast<useconds_t>(1e6 * std::clamp(watch.seconds() / 10, 2e-4, 0.05)));
  }
  return {status == 0, output.text(), errors.text()};
}

bool is_in_path(const std::string& program) {
  const char* path = std::getenv("PATH");
  return path != nullptr && std::ranges::any_of(split(path, ":"), [&](std::string_view folder) {
           const std::string file = fmt::format("{}/{}", folder.empty() ? "." : folder, program);
           return access(file.c_str(), X_OK) == 0;
         });
}

}  // namespace kingpost
