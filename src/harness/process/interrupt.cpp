#include "harness/process/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>

namespace kingpost {
namespace {

/// Leaves most of a second for the report and the exit.
constexpr int interrupt_grace_milliseconds = 250;

// A signal handler can reach nothing but a global.
std::atomic<int> interrupt_signal{0};
/// Becomes readable, so that a thread can wait for an interrupt without waking during a timed call.
std::atomic<int> interrupt_event{-1};

void request_interrupt(int signal) {
  interrupt_signal = signal;
  eventfd_write(interrupt_event, 1);
}

bool is_done_in_time(int done) {
  std::array<pollfd, 2> events{{{done, POLLIN, 0}, {interrupt_event, POLLIN, 0}}};
  while (poll(events.data(), events.size(), -1) < 0) {
  }
  return poll(events.data(), 1, interrupt_grace_milliseconds) > 0;
}

}  // namespace

void catch_interrupts() {
  if (interrupt_event < 0) interrupt_event = eventfd(0, EFD_CLOEXEC);
  struct sigaction action {};
  sigaction(SIGHUP, nullptr, &action);
  const bool under_nohup = action.sa_handler == SIG_IGN;
  action.sa_handler = request_interrupt;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
}

void throw_if_interrupted() {
  if (interrupt_signal != 0) throw Interrupted{};
}

void follow_parent() {
  constexpr const char* variable = "KINGPOST_PARENT";
  const char* stated = std::getenv(variable);
  if (stated == nullptr) return;
  const std::string parent = stated;
  unsetenv(variable);
  // The parent may have left the signal ignored or blocked.
  std::signal(SIGTERM, SIG_DFL);
  sigset_t terminate;
  sigemptyset(&terminate);
  sigaddset(&terminate, SIGTERM);
  sigprocmask(SIG_UNBLOCK, &terminate, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (std::to_string(getppid()) != parent) std::raise(SIGTERM);
}

void InterruptibleLoops::for_each(int64_t count, LoopBody body) {
  inner_.for_each(count, [&](int64_t item, int thread) {
    if (interrupt_signal.load(std::memory_order_relaxed) == 0) body(item, thread);
  });
  throw_if_interrupted();
}

InterruptDeadline::InterruptDeadline(std::function<int()> conclude)
    : done_(eventfd(0, EFD_CLOEXEC)) {
  if (done_.get() < 0) fail_to("watch for Ctrl-C");
  watcher_ = std::thread([done = done_.get(), conclude = std::move(conclude)] {
    if (is_done_in_time(done)) return;
    try {
      _exit(conclude());
    } catch (const std::exception&) {
      _exit(128 + interrupt_signal);
    }
  });
}

InterruptDeadline::~InterruptDeadline() {
  eventfd_write(done_.get(), 1);
  watcher_.join();
}

}  // namespace kingpost
