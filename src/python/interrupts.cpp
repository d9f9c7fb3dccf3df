#include "python/interrupts.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace kingpost::python {
namespace {

bool is_main_thread() { return gettid() == getpid(); }

}  // namespace

void run_signal_handlers() {
  if (!is_main_thread()) return;
  const nanobind::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

void InterruptWatch::look() {
  // Taking the GIL from a busy thread costs 5 ms.
  constexpr std::chrono::milliseconds period{250};
  const auto now = std::chrono::steady_clock::now();
  if (now - last_look_ < period) return;
  last_look_ = now;
  if (!is_main_thread()) return;

  const nanobind::gil_scoped_acquire held;
  // The module `signal` is Python code, in which any pending handler would run.
  const nanobind::module_ signals = nanobind::module_::import_("_signal");
  const nanobind::object handler = signals.attr("getsignal")(signals.attr("SIGINT"));
  if (!handler.is(signals.attr("default_int_handler")) || PyOS_InterruptOccurred() == 0) return;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw nanobind::python_error();
}

}  // namespace kingpost::python
