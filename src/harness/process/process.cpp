#include "harness/process/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "harness/failure.h"
#include "harness/process/crash_report.h"
#include "harness/process/fork_server.h"
#include "harness/process/interrupt.h"
#include "harness/process/keeper.h"
#include "harness/process/process_table.h"

namespace kingpost {
namespace {

constexpr std::size_t kept_output_bytes = 64 << 10;
constexpr std::size_t longest_line_bytes = 16 << 20;
/// Seldom enough not to disturb a timed call, and often enough to stop a runaway allocation.
constexpr std::chrono::milliseconds weighing_period{50};
/// Listing a process's descendants costs far more than weighing it.
constexpr int weighings_per_census = 10;

/// A copy above the numbers that the child uses, so that setting those up overwrites nothing.
Descriptor out_of_the_way(int number) {
  Descriptor copy(fcntl(number, F_DUPFD_CLOEXEC, lifeline_descriptor + 1));
  if (copy.get() < 0) fail_to("start a process");
  return copy;
}

enum class Link : std::uint8_t { socket, pipe };

/// Sets `ours` to one end of a new link, and returns the other.
Descriptor connect_to_child(Link link, Descriptor& ours) {
  std::array<int, 2> ends{};
  if ((link == Link::pipe ? pipe2(ends.data(), O_CLOEXEC)
                          : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())) != 0) {
    fail_to("start a process");
  }
  ours = Descriptor(ends[0]);
  fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  return out_of_the_way(Descriptor(ends[1]).get());
}

std::string usual_scratch_path() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  return unique_path_in(error ? P_tmpdir : absolute(folder));
}

std::vector<std::string> keeper_environment(const Command& command) {
  std::map<std::string, std::string> added = command.environment;
  added[scratch_variable] = command.scratch.empty() ? usual_scratch_path() : command.scratch;
  for (std::size_t i = 0; i < command.argv.size(); ++i) added[keeper_variable(i)] = command.argv[i];
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!added.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

/// `descriptors` maps the child's numbers to ours.
pid_t spawn_keeper(const Command& command, const std::string& executable,
                   const std::map<int, int>& descriptors) {
  std::vector<std::string> words{executable, "worker"};
  std::vector<std::string> environment = keeper_environment(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [theirs, ours] : descriptors) {
    if (ours >= 0) posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  }
  // In a group of its own, the keeper survives whatever kills ours.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t keeper = -1;
  const int error = posix_spawn(&keeper, executable.c_str(), &actions, &attributes,
                                c_strings(words).data(), c_strings(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) fail_to("run " + executable);
  return keeper;
}

Failure ending(int status, const std::string& last_words) {
  if (!WIFSIGNALED(status)) {
    return {Status::runtime_error,
            fmt::format("the process exited with status {}{}", WEXITSTATUS(status), last_words)};
  }
  const int signal = WTERMSIG(status);
  return {Status::runtime_error,
          fmt::format("the process was ended by signal {} ({}){}{}", signal, strsignal(signal),
                      signal == SIGKILL ? ", perhaps for want of memory" : "", last_words)};
}

}  // namespace

std::string unique_path_in(const std::string& folder) {
  std::random_device random;
  return fmt::format("{}/kingpost-{:08x}{:08x}", folder, random(), random());
}

std::string compiler_limit_message(Status status, const Limits& limits) {
  if (status == Status::timeout) {
    return fmt::format(
        "the compiler was stopped at its limit of {:.3g} s, which --compile-timeout raises",
        limits.seconds);
  }
  return fmt::format(
      "the compiler was stopped at its limit of {} of memory, which --memory-limit raises",
      format_bytes(limits.memory_bytes.value_or(0)));
}

std::string own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

Process::Process(const Command& command, const std::string& executable, int memory)
    : compilers_(command.compilers) {
  {
    const Descriptor channel = connect_to_child(Link::socket, channel_);
    const Descriptor lifeline = connect_to_child(Link::socket, lifeline_);
    const Descriptor printed = connect_to_child(Link::pipe, printed_);
    const Descriptor shared = memory < 0 ? Descriptor() : out_of_the_way(memory);
    keeper_ = command.forked_by ? command.forked_by->start(
                                      command, usual_scratch_path(),
                                      {printed.get(), channel.get(), shared.get(), lifeline.get()})
                                : spawn_keeper(command, executable,
                                               {{STDOUT_FILENO, printed.get()},
                                                {STDERR_FILENO, printed.get()},
                                                {channel_descriptor, channel.get()},
                                                {memory_descriptor, shared.get()},
                                                {lifeline_descriptor, lifeline.get()}});
  }
  fcntl(lifeline_.get(), F_SETFL, 0);
  if (recv(lifeline_.get(), &child_, sizeof child_, MSG_WAITALL) != sizeof child_ || child_ <= 0) {
    kill(keeper_, SIGKILL);
    waitpid(keeper_, nullptr, 0);
    drain_output();
    throw Failure(Status::runtime_error,
                  fmt::format("`{} worker` did not start{}", executable, last_words()));
  }
}

Process::~Process() {
  shutdown(lifeline_.get(), SHUT_WR);
  while (waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
  // A keeper that was forked is not our child, but its end closes the lifeline.
  for (int status = 0; recv(lifeline_.get(), &status, sizeof status, 0) > 0;) {
  }
}

void Process::write(std::string_view text, const Limits& limits) {
  Wait wait{limits};
  while (!text.empty()) {
    const ssize_t sent = send(channel_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      text.remove_prefix(sent);
    } else if (errno == EAGAIN || errno == EINTR) {
      await(channel_.get(), POLLOUT, wait);
    } else {
      return;
    }
  }
}

void Process::hand_over(std::span<const int> descriptors) const {
  char byte = 0;
  iovec data{&byte, 1};
  std::vector<char> control(CMSG_SPACE(descriptors.size_bytes()));
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  sendmsg(channel_.get(), &message, MSG_NOSIGNAL);
}

std::string Process::read_line(const Limits& limits) {
  Wait wait{limits};
  std::size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    if (unread_.size() > longest_line_bytes) {
      throw Failure(Status::runtime_error, "the process sent a line without an end");
    }
    await(channel_.get(), POLLIN, wait);
    std::array<char, 16 << 10> block{};
    const ssize_t got = read(channel_.get(), block.data(), block.size());
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (got <= 0) {
      const int status = await_status(wait);
      throw ending(status, last_words());
    }
    unread_.append(block.data(), got);
    end = unread_.find('\n', unread_.size() - got);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

int Process::wait(const Limits& limits) {
  Wait wait{limits};
  const int status = await_status(wait);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string Process::last_words() const { return last_words_in(output_); }

void Process::pause() const {
  if (!status_) kill(-child_, SIGSTOP);
}

void Process::resume() const {
  if (!status_) kill(-child_, SIGCONT);
}

int64_t Process::resident_bytes() const { return status_bytes(child_, "VmRSS:").value_or(0); }

std::optional<int64_t> Process::take_peak_bytes() const {
  const auto peak = status_bytes(child_, "VmHWM:");
  constexpr int reset_peak = 5;
  std::ofstream(fmt::format("/proc/{}/clear_refs", child_)) << reset_peak;
  return peak;
}

void Process::await(int descriptor, short events, Wait& wait) {
  for (;;) {
    std::array<pollfd, 2> watched{{{descriptor, events, 0}, {printed_.get(), POLLIN, 0}}};
    const double seconds_left = wait.limits.seconds + wait.compiling - wait.elapsed();
    const double milliseconds_left = std::max(0.0, 1e3 * seconds_left) + 1;
    poll(watched.data(), watched.size(),
         static_cast<int>(wait.census.compiling && compilers_
                              ? weighing_period.count()
                              : std::min<double>(milliseconds_left, weighing_period.count())));
    throw_if_interrupted();
    if (watched[1].revents != 0) drain_output();
    if (watched[0].revents != 0) return;
    enforce(wait);
  }
}

void Process::enforce(Wait& wait) {
  const Limits& limits = wait.limits;
  const auto is_late = [&] { return wait.elapsed() - wait.compiling > limits.seconds; };
  const bool is_due = Clock::now() - last_weighed_ >= weighing_period;
  // While it compiles, only the next census can tell whose time has passed.
  if (!is_due && ((compilers_ && wait.census.compiling) || !is_late())) return;
  last_weighed_ = Clock::now();
  // A compiler can grow by gigabytes in a second, and nothing is timed while it runs.
  if (weighings_++ % weighings_per_census == 0 || wait.census.compiling || is_late()) {
    wait.census = take_census(keeper_, child_);
    if (compilers_) enforce_on_compilers(wait, *compilers_);
  }
  if (wait.counted - wait.compiling > limits.seconds || (!compilers_ && is_late())) {
    throw Failure(Status::timeout,
                  fmt::format("no answer within {:.3g} s{}", limits.seconds, last_words()));
  }
  const int64_t bytes =
      resident_bytes() + wait.census.other_bytes + (compilers_ ? 0 : wait.census.compiler_bytes);
  if (limits.memory_bytes && bytes > *limits.memory_bytes) {
    throw Failure(Status::resource_exceeded,
                  fmt::format("the process took {} of memory, and the limit is {}",
                              format_bytes(bytes), format_bytes(*limits.memory_bytes)));
  }
}

void Process::enforce_on_compilers(Wait& wait, const Limits& limits) const {
  const double elapsed = wait.elapsed();
  if (wait.census.compiling) wait.compiling += elapsed - wait.counted;
  wait.counted = elapsed;
  if (wait.compiling > limits.seconds) {
    throw Failure(Status::timeout, compiler_limit_message(Status::timeout, limits) + last_words());
  }
  if (limits.memory_bytes && wait.census.compiler_bytes > *limits.memory_bytes) {
    throw Failure(Status::resource_exceeded,
                  compiler_limit_message(Status::resource_exceeded, limits));
  }
}

void Process::drain_output() {
  // One read empties a pipe, and an endless printer cannot keep the limits from being checked.
  std::string block(kept_output_bytes, '\0');
  const ssize_t got = read(printed_.get(), block.data(), block.size());
  if (got == 0) printed_ = Descriptor();
  if (got <= 0) return;
  output_.append(block, 0, got);
  if (output_.size() > kept_output_bytes) output_.erase(0, output_.size() - kept_output_bytes);
}

int Process::await_status(Wait& wait) {
  if (!status_) {
    await(lifeline_.get(), POLLIN, wait);
    int status = 0;
    const bool told = recv(lifeline_.get(), &status, sizeof status, MSG_WAITALL) == sizeof status;
    status_ = told ? status : SIGKILL;
    drain_output();
  }
  return *status_;
}

}  // namespace kingpost
