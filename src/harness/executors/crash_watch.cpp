#include "harness/executors/crash_watch.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "harness/launch/sanitizers.h"
#include "harness/process/crash_report.h"

namespace kingpost {
namespace {

/// A signal handler can be given nothing.
std::atomic<const CrashWatch*> watch_in_force = nullptr;

/// Without the heap, which may be what is broken.
template <class... Arguments>
void print_line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  std::array<char, 1024> line{'\n'};
  char* end =
      fmt::format_to_n(&line[1], line.size() - 2, format, std::forward<Arguments>(arguments)...)
          .out;
  *end++ = '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), end - line.data());
}

void print_frames() {
  constexpr int handler_frames = 2;
  std::array<void*, 34> frames{};
  const int count = backtrace(frames.data(), frames.size());
  Dl_info ours{};
  dladdr(&watch_in_force, &ours);
  bool has_left = false;
  for (int i = 0, outside = 0; i < count; ++i) {
    Dl_info place{};
    if (dladdr(frames.at(i), &place) == 0) continue;
    if (place.dli_fbase == ours.dli_fbase && has_left) break;
    if (place.dli_fbase == ours.dli_fbase) continue;
    has_left = true;
    // The first is the signal's own, and those after the second are addresses to return to.
    if (++outside == 1) continue;
    print_line("{}{:x} {}", frame_mark,
               static_cast<char*>(frames.at(i)) - static_cast<char*>(place.dli_fbase) -
                   (outside > handler_frames ? 1 : 0),
               static_cast<const char*>(place.dli_fname));
  }
}

void report_signal(int signal, siginfo_t* info, void* /*context*/) {
  if (const CrashWatch* watch = watch_in_force.exchange(nullptr)) {
    // Otherwise the processor has not said what the address was.
    if ((signal == SIGSEGV || signal == SIGBUS) && info->si_code > 0 &&
        info->si_code != SI_KERNEL) {
      watch->print_fault(info->si_addr);
    }
    print_frames();
  }
  std::signal(signal, SIG_DFL);
  raise(signal);
}

void report_sanitizer_fault(const char* /*report*/) {
  const auto address =
      reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "__asan_get_report_address"));
  const CrashWatch* watch = watch_in_force;
  if (watch != nullptr && address() != nullptr) watch->print_fault(address());
}

void install_handlers() {
  if (has_address_sanitizer()) {
    using Setter = void (*)(void (*)(const char*));
    reinterpret_cast<Setter>(dlsym(RTLD_DEFAULT, "__asan_set_error_report_callback"))(
        report_sanitizer_fault);
    return;
  }
  void* frame = nullptr;
  backtrace(&frame, 1);  // It loads a library the first time.
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = report_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

CrashWatch::CrashWatch(const KingpostCall& call, std::vector<std::string> names)
    : call_(call), names_(std::move(names)) {
  install_handlers();
  watch_in_force = this;
}

CrashWatch::~CrashWatch() {
  const CrashWatch* self = this;
  watch_in_force.compare_exchange_strong(self, nullptr);
}

void CrashWatch::print_fault(const void* address) const {
  constexpr std::intptr_t first_page = 4096;
  const auto at = reinterpret_cast<std::intptr_t>(address);
  if (at >= 0 && at < first_page) {
    return print_line("{}the address {:#x} is that of a null pointer", fault_mark, at);
  }
  // A tensor that is farther than this is unlikely to have been meant.
  std::intptr_t nearest = std::intptr_t{1} << 36;
  const char* relation = nullptr;
  int found = 0;
  for (int i = 0; i < std::ssize(names_); ++i) {
    const DLTensor& tensor =
        i < call_.input_count ? call_.inputs[i] : call_.outputs[i - call_.input_count];
    const std::intptr_t offset = at - reinterpret_cast<std::intptr_t>(tensor.data);
    const std::intptr_t bytes = kingpost_elements(&tensor) * tensor.dtype.bits / 8;
    const std::intptr_t distance = offset < 0 ? -offset : offset < bytes ? offset : offset - bytes;
    const bool is_inside = offset >= 0 && offset < bytes;
    if (tensor.data == nullptr || (!is_inside && distance >= nearest)) continue;
    nearest = distance;
    relation = is_inside ? "into" : offset < 0 ? "before the start of" : "past the end of";
    found = i;
    if (is_inside) break;
  }
  if (relation == nullptr) {
    return print_line("{}the address {} is near no tensor", fault_mark, address);
  }
  print_line("{}the address {} is {} bytes {} {} {}", fault_mark, address, nearest, relation,
             found < call_.input_count ? "input" : "output", names_[found]);
}

}  // namespace kingpost
