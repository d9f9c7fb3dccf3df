// What kingpost.profile, and the steps in torch.profiler, are built on.
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "graph/running/step_log.h"
#include "python/bindings.h"
#include "suites/recorded_steps.h"

namespace kingpost::python {
namespace {

/// Work that kingpost leaves to someone else.
struct OtherStep {
  StepFactsPtr facts;
};

void make_other_step(OtherStep* self, const std::string& label, const std::string& layer,
                     int64_t bytes_read, int64_t bytes_written) {
  StepFacts facts{.label = label, .cost = {0, bytes_read, bytes_written}};
  if (!layer.empty()) facts.layers = {layer};
  new (self) OtherStep{std::make_shared<StepFacts>(std::move(facts))};
}

void log_other_step(const OtherStep& step, int64_t start_ns) {
  if (StepLog* log = StepLog::current()) {
    log->add(step.facts, start_ns, static_cast<double>(StepLog::now_ns() - start_ns));
  }
}

void announce_steps(const nb::callable& call, const nb::callable& listener) {
  const StepLog log([&](const StepFacts* step) {
    const nb::gil_scoped_acquire held;
    if (step == nullptr) {
      listener(nb::none());
    } else {
      listener(step->layers.empty() ? step->label : step->name() + " (" + step->label + ")");
    }
  });
  call();
}

}  // namespace

void bind_profile(nb::module_& module) {
  nb::class_<OtherStep>(module, "OtherStep")
      .def("__init__", make_other_step)
      .def("log", log_other_step);
  module.def("is_logging_steps", [] { return StepLog::current() != nullptr; });
  module.def("announce_steps", announce_steps);
  module.def("record_steps", [](const nb::callable& call, double seconds) {
    return record_steps([&] { call(); }, seconds)
        .dump(-1, ' ', false, Json::error_handler_t::replace);
  });
}

}  // namespace kingpost::python
