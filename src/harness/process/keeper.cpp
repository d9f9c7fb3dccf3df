#include "harness/process/keeper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "harness/process/descriptor.h"
#include "harness/process/process_table.h"

namespace kingpost {
namespace {

void tell_harness(int value) { send(lifeline_descriptor, &value, sizeof value, MSG_NOSIGNAL); }

/// If it cannot be made, the command keeps the TMPDIR that it would have had.
class ScratchFolder {
 public:
  explicit ScratchFolder(bool is_made) {
    const char* name = std::getenv(scratch_variable);
    if (name != nullptr && (is_made || mkdir(name, S_IRWXU) == 0)) {
      path_ = name;
      setenv("TMPDIR", path_.c_str(), 1);
    }
    unsetenv(scratch_variable);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
  }

 private:
  std::filesystem::path path_;
};

/// `waitpid`. LLVM's and Intel's OpenMP each keep a file in /dev/shm, which only a normal exit
/// removes.
pid_t reap(pid_t which, int* status, int options) {
  const pid_t ended = waitpid(which, status, options);
  if (ended > 0) shm_unlink(fmt::format("/__KMP_REGISTERED_LIB_{}_{}", ended, getuid()).c_str());
  return ended;
}

[[noreturn]] void become(std::vector<std::string>& command, pid_t keeper) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // A crash is an ordinary result here, and a core file could take gigabytes.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // If memory runs out after all, the system should take this process and not the harness.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  execvp(command.front().c_str(), c_strings(command).data());
  std::perror(("cannot run " + command.front()).c_str());
  _exit(127);
}

/// Returns the child's wait status, or that of a kill if the keeper is told to stop first.
int watch(pid_t child, int signals) {
  for (;;) {
    std::array<pollfd, 2> events{{{lifeline_descriptor, POLLIN, 0}, {signals, POLLIN, 0}}};
    if (poll(events.data(), events.size(), -1) <= 0) continue;
    signalfd_siginfo received{};
    if (events[0].revents != 0 || read(signals, &received, sizeof received) <= 0 ||
        received.ssi_signo != SIGCHLD) {
      kill(child, SIGKILL);
      kill(-child, SIGKILL);
      reap(child, nullptr, 0);
      return SIGKILL;
    }
    int status = 0;
    for (pid_t ended = 0; (ended = reap(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) return status;
    }
  }
}

void kill_descendants() {
  for (pid_t ended = 0; (ended = reap(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended > 0) continue;
    for (const pid_t process : descendants_of(getpid())) kill(process, SIGKILL);
    usleep(1000);
  }
}

std::vector<std::string> take_kept_command() {
  std::vector<std::string> command;
  while (const char* word = std::getenv(keeper_variable(command.size()).c_str())) {
    command.emplace_back(word);
    unsetenv(keeper_variable(command.size() - 1).c_str());
  }
  return command;
}

/// `adopted` is the child, or 0 to start the command.
int keep(std::vector<std::string> command, pid_t adopted) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  fcntl(lifeline_descriptor, F_SETFD, FD_CLOEXEC);
  // The keeper must sleep through the stops and starts around each timed round.
  struct sigaction only_exits {};
  only_exits.sa_handler = SIG_DFL;
  only_exits.sa_flags = SA_NOCLDSTOP;
  sigaction(SIGCHLD, &only_exits, nullptr);
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&watched, signal);
  sigprocmask(SIG_BLOCK, &watched, nullptr);
  const Descriptor signals(signalfd(-1, &watched, SFD_CLOEXEC));

  const ScratchFolder scratch(adopted != 0);
  const pid_t keeper = getpid();
  const pid_t child = signals.get() < 0 ? -1 : adopted != 0 ? adopted : fork();
  if (child < 0) {
    std::perror("cannot start a process");
    return 1;
  }
  if (child == 0) become(command, keeper);
  setpgid(child, child);
  raise(SIGCHLD);  // One that it adopted may have ended already.
  close(channel_descriptor);
  tell_harness(child);
  const int status = watch(child, signals.get());
  kill_descendants();
  tell_harness(status);
  // The harness may yet want what the command left in its folder.
  pollfd closed{lifeline_descriptor, POLLIN, 0};
  while (poll(&closed, 1, -1) < 0) {
  }
  return 0;
}

}  // namespace

std::string keeper_variable(std::size_t word) { return "KINGPOST_KEEP_" + std::to_string(word); }

std::optional<int> keep_if_asked() {
  if (const char* child = std::getenv(child_variable)) return keep({}, std::stoi(child));
  std::vector<std::string> command = take_kept_command();
  return command.empty() ? std::nullopt : std::optional(keep(std::move(command), 0));
}

std::vector<char*> c_strings(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace kingpost
