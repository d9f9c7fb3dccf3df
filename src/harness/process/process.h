// A child process that cannot outlive the harness.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "harness/process/census.h"
#include "harness/process/descriptor.h"
#include "harness/result.h"

namespace kingpost {

/// How long, and how large, a process may become while the harness waits for it.
struct Limits {
  double seconds = 0;
  std::optional<int64_t> memory_bytes{};
};

class ForkServer;

struct Command {
  /// The program is looked for in PATH.
  std::vector<std::string> argv{};
  /// Added to our own.
  std::map<std::string, std::string> environment{};
  /// A folder that is made for the command, as its TMPDIR, and lasts as long as its Process. By
  /// default it is in our own TMPDIR.
  std::string scratch{};
  /// For the compilers that it starts, in each wait. Their time and memory then count towards
  /// these, and not towards the wait's own.
  std::optional<Limits> compilers{};
  /// If set, this forks the process, and `argv` is only its arguments.
  std::shared_ptr<ForkServer> forked_by{};
};

/// Says that a compiler passed one of its limits. `status` is `timeout` or `resource_exceeded`.
std::string compiler_limit_message(Status status, const Limits& limits);

/// A path in `folder` that nothing has, nor can guess.
std::string unique_path_in(const std::string& folder);

/// The path of the running program.
std::string own_executable();

/// Runs a command in a process group of its own, with a channel as its descriptor 3. The destructor
/// kills it and all its descendants; so does our own death, by any signal.
///
/// What waits throws Interrupted after Ctrl-C, and Failure at a limit.
class Process {
 public:
  /// `executable` is a kingpost binary, which watches over the command. `memory`, unless it is -1,
  /// becomes the command's descriptor 4.
  explicit Process(const Command& command, const std::string& executable = own_executable(),
                   int memory = -1);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Writes to the channel. If the process has ended, the next `read_line` says how.
  void write(std::string_view text, const Limits& limits);
  /// Sends copies of descriptors over the channel, with one byte.
  void hand_over(std::span<const int> descriptors) const;
  /// The next line from the channel. Throws Failure, with the end of the output, if it ends first.
  std::string read_line(const Limits& limits);
  /// Waits for the end, and returns the exit status, or 128 plus the signal.
  int wait(const Limits& limits);

  /// The last 64 KiB of its standard output and standard error.
  const std::string& output() const { return output_; }
  /// The last lines of that, to end a message with. Empty if there are none.
  std::string last_words() const;
  void forget_output() { output_.clear(); }

  pid_t id() const { return child_; }
  pid_t keeper() const { return keeper_; }

  void pause() const;
  void resume() const;

  int64_t resident_bytes() const;
  /// The most that was resident since the last call.
  std::optional<int64_t> take_peak_bytes() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Wait {
    const Limits& limits;
    Clock::time_point start = Clock::now();
    /// The seconds that had passed at its last census, and how many of them compilers took.
    double counted = 0;
    double compiling = 0;
    Census census{};

    double elapsed() const { return std::chrono::duration<double>(Clock::now() - start).count(); }
  };

  void await(int descriptor, short events, Wait& wait);
  void enforce(Wait& wait);
  void enforce_on_compilers(Wait& wait, const Limits& limits) const;
  void drain_output();
  int await_status(Wait& wait);

  std::optional<Limits> compilers_;
  Descriptor channel_;
  Descriptor lifeline_;
  Descriptor printed_;
  pid_t keeper_ = -1;
  pid_t child_ = -1;
  std::optional<int> status_;
  std::string unread_;
  std::string output_;
  Clock::time_point last_weighed_ = Clock::now();
  int weighings_ = 0;
};

}  // namespace kingpost
