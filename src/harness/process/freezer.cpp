// What precedes the reading of the clock in `freeze` is part of a timed window, so it is kept to a
// few system calls. Two facts allow that. Once one thread of a process has stopped, the others have
// been interrupted too. And new processes get rising numbers, so only those need be looked at.
#include "harness/process/freezer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "harness/failure.h"
#include "harness/process/interrupt.h"
#include "harness/process/process_table.h"

namespace kingpost {
namespace {

using namespace std::chrono_literals;

/// After this, each thread is signalled by itself.
constexpr auto prompt_stop = 300us;
constexpr auto longest_stop = 30s;
/// In less time than this, the process numbers cannot go all the way round.
constexpr auto shortest_lap = 50ms;
/// A thread is marked as stopped just before it leaves the processor.
constexpr int64_t parting_ns = 20'000;

Descriptor open_to_read(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

struct TaskStat {
  static constexpr char gone = 'X';

  char state = gone;
  pid_t parent = 0;
};

TaskStat read_stat(const Descriptor& file) {
  std::array<char, 512> text{};
  if (pread(file.get(), text.data(), text.size() - 1, 0) <= 0) return {};
  // The name comes before these, and may hold anything.
  const std::size_t name_end = std::string_view(text.data()).rfind(')');
  if (name_end == std::string_view::npos || name_end + 4 >= text.size()) return {};
  const char state = text[name_end + 2];
  char* field = &text[name_end + 3];
  const auto parent = static_cast<pid_t>(std::strtol(field, &field, 10));
  if (state != 'Z') return {state, parent};
  // A process whose first thread has ended may have others.
  constexpr int fields_to_thread_count = 16;
  int64_t threads = 0;
  for (int i = 0; i < fields_to_thread_count; ++i) threads = std::strtoll(field, &field, 10);
  return threads > 1 ? TaskStat{state, parent} : TaskStat{};
}

/// 0 if the system does not keep the file.
int64_t last_number_in(const Descriptor& file) {
  std::array<char, 128> text{};
  if (pread(file.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  return std::strtoll(&text[std::string_view(text.data()).rfind(' ') + 1], nullptr, 10);
}

int64_t cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

/// Whether no thread can run an instruction of its own. One that waits in the kernel for something
/// that no signal interrupts cannot, if it has been told to stop.
bool all_threads_rest(pid_t process, bool signal_each) {
  bool resting = true;
  for (const pid_t thread : threads_of(process)) {
    if (signal_each) syscall(SYS_tgkill, process, thread, SIGSTOP);
    const char state =
        read_stat(open_to_read(fmt::format("/proc/{}/task/{}/stat", process, thread))).state;
    resting = resting && state != 'R' && state != 'S';
  }
  return resting;
}

[[noreturn]] void refuse_to_stop() {
  throw Failure(Status::policy_violation, "its processes could not be stopped between calls");
}

void await_rest(pid_t process, Freezer::Clock::time_point start) {
  while (!all_threads_rest(process, true)) {
    throw_if_interrupted();
    const auto waited = Freezer::Clock::now() - start;
    if (waited > longest_stop) refuse_to_stop();
    if (waited > 10 * prompt_stop) usleep(100);
    sched_yield();
  }
}

void await_stop(pid_t process, const Descriptor& stat, Freezer::Clock::time_point start) {
  do {
    const char state = read_stat(stat).state;
    if (state == 'T' || state == TaskStat::gone) return;
    sched_yield();
  } while (Freezer::Clock::now() - start < prompt_stop);
  await_rest(process, start);
}

}  // namespace

Freezer::Freezer(pid_t keeper, pid_t leader)
    : keeper_(keeper), leader_(leader), load_(open_to_read("/proc/loadavg")), newest_(leader) {
  adopt(leader);
}

Freezer::Clock::time_point Freezer::freeze() {
  const Clock::time_point start = Clock::now();
  const pid_t listed = newest_;
  Clock::time_point stopped = stop_members(start);
  if (newest_ == 0 || newest_ < listed || stopped - thawed_ > shortest_lap) {
    while (adopt_from_census()) stopped = stop_members(start);
  }
  while (!settle_members(start)) {
    // Whatever ran meanwhile may have started another process.
    const std::size_t known = members_.size();
    stopped = stop_members(start);
    if (members_.size() == known) break;
    if (stopped - start > longest_stop) refuse_to_stop();
  }
  return stopped;
}

bool Freezer::settle_members(Clock::time_point start) {
  const auto has_ended = [](const Member& member) {
    return read_stat(member.stat).state == TaskStat::gone;
  };
  bool stayed_stopped = std::erase_if(members_, has_ended) == 0;
  for (Member& member : members_) {
    const auto is_stopped = [&] { return read_stat(member.stat).state == 'T'; };
    // The other threads may still be on their way, and the clock is exact only once they are not.
    while (!all_threads_rest(member.id, false) && is_stopped() &&
           Clock::now() - start < longest_stop) {
      sched_yield();
    }
    member.cpu_ns = cpu_time(member.cpu_clock);
    if (is_stopped() && last_number_in(member.schedule) == member.turns) continue;
    await_rest(member.id, start);
    member.cpu_ns = cpu_time(member.cpu_clock);
    stayed_stopped = false;
  }
  return stayed_stopped;
}

Freezer::Clock::time_point Freezer::stop_members(Clock::time_point start) {
  const pid_t listed = newest_;
  for (bool found = true;;) {
    if (found) {
      signal_all(SIGSTOP);
      for (Member& member : members_) {
        await_stop(member.id, member.stat, start);
        member.turns = last_number_in(member.schedule);
      }
    }
    // A process that was gone when it was looked for may have left a child.
    const pid_t before = std::exchange(newest_, static_cast<pid_t>(last_number_in(load_)));
    if (newest_ <= listed || (!found && newest_ == before)) return Clock::now();
    found = false;
    for (pid_t process = listed + 1; process <= newest_; ++process) found = adopt(process) || found;
    if (Clock::now() - start > longest_stop) refuse_to_stop();
  }
}

void Freezer::thaw() {
  thawed_ = Clock::now();
  signal_all(SIGCONT);
}

std::optional<int64_t> Freezer::refreeze() {
  const auto has_run = [](const Member& member) {
    const char state = read_stat(member.stat).state;
    // The clock of a process that is running lags, so the state is needed too.
    return state == TaskStat::gone || (state != 'T' && !all_threads_rest(member.id, false)) ||
           last_number_in(member.schedule) != member.turns ||
           cpu_time(member.cpu_clock) - member.cpu_ns > parting_ns;
  };
  const auto newest = static_cast<pid_t>(last_number_in(load_));
  if (std::ranges::none_of(members_, has_run)) {
    newest_ = newest;
    return std::nullopt;
  }
  const auto total_ns = [&] {
    int64_t sum = 0;
    for (const Member& member : members_) sum += member.cpu_ns;
    return sum;
  };
  const int64_t before = total_ns();
  freeze();
  return std::max<int64_t>(total_ns() - before, 0);
}

void Freezer::signal_all(int signal) {
  kill(-leader_, signal);
  for (const Member& member : members_) {
    if (getpgid(member.id) != leader_ && read_stat(member.stat).state != TaskStat::gone) {
      kill(member.id, signal);
    }
  }
}

bool Freezer::is_member(pid_t process) const {
  return std::ranges::count(members_, process, &Member::id) > 0;
}

bool Freezer::adopt(pid_t process) {
  Member member{process};
  // This fails for a thread, and for a process that has ended.
  if (is_member(process) || clock_getcpuclockid(process, &member.cpu_clock) != 0) return false;
  member.stat = open_to_read(fmt::format("/proc/{}/stat", process));
  // A parent is older than its child, and the keeper adopts those that have none.
  const pid_t parent = read_stat(member.stat).parent;
  if (parent != keeper_ && !is_member(parent)) return false;
  member.schedule = open_to_read(fmt::format("/proc/{}/schedstat", process));
  members_.push_back(std::move(member));
  return true;
}

bool Freezer::adopt_from_census() {
  bool found = false;
  for (const pid_t process : descendants_of(keeper_)) found = adopt(process) || found;
  return found;
}

}  // namespace kingpost
