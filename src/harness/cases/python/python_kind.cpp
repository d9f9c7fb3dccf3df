#include "harness/cases/python/python_kind.h"

#include <algorithm>

#include "base/shape.h"
#include "harness/failure.h"
#include "harness/files.h"

namespace kingpost {
namespace {

KindTraits of_python_code(KindTraits traits) {
  traits.workload_is_complete = false;
  traits.is_user_code = true;
  traits.holds_draws = true;
  traits.tunes_our_kernels = false;
  return traits;
}

}  // namespace

PythonKind::PythonKind(KindTraits traits, TaskFile file)
    : CaseKind(of_python_code(traits)), file_(std::move(file)) {}

std::optional<std::string> PythonKind::source() const { return read_user_file(file_.path, "task"); }

std::string PythonKind::fault() const {
  return file_.fault.empty() ? "" : file_.path + ": " + file_.fault;
}

Cost PythonKind::cost(const Case& test_case) const {
  int64_t written = 0;
  for (const auto& output : test_case.workload.outputs) {
    written = checked_add(written, byte_size(output.type));
  }
  written = std::min(written, file_.bytes);
  return {file_.flops, file_.bytes - written, written};
}

Overview PythonKind::overview(const Case& test_case, const Context& /*context*/,
                              Math /*math*/) const {
  const int64_t passed = bytes_passed_in_and_out(test_case.workload);
  return {file_.flops, file_.bytes, checked_add(passed, file_.weight_bytes), explanation()};
}

std::unique_ptr<Oracle> PythonKind::oracle(const Case& test_case, const Settings& settings,
                                           Parallel& parallel) const {
  try {
    const Limits limits = task_limits(settings.timeout_seconds, settings.memory_limit_bytes);
    return make_task_oracle(test_case.workload, reference(limits), settings.seed, parallel);
  } catch (const std::exception& error) {
    throw Failure(Status::invalid_reference, error.what());
  }
}

TaskFile PythonKind::file_with_other_gains() const {
  TaskFile changed = file_;
  changed.other_gains = true;
  return changed;
}

}  // namespace kingpost
