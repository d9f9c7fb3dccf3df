#include "harness/cases/case_kind.h"

#include "base/error.h"
#include "base/shape.h"
#include "harness/cases/graph/graph.h"
#include "harness/cases/llama/llama.h"
#include "harness/inputs/generator.h"

namespace kingpost {

Effort CaseKind::effort(const Case& test_case) const {
  const Cost whole = cost(test_case);
  return {checked_add(whole.bytes_read, whole.bytes_written)};
}

Case CaseKind::with_other_gains(Case test_case) const {
  for (Workload::Input& input : test_case.workload.inputs) {
    if (!is_neutral(input)) continue;
    input.recipe = {Distribution::uniform, 1, input.recipe.offset - 0.5, input.recipe.seed};
  }
  test_case.rule = {};
  return test_case;
}

FrameLayout CaseKind::frame_layout(const Case& test_case) const {
  return lay_out_copied(test_case.workload);
}

std::unique_ptr<Prepared> CaseKind::prepare(const Job& /*job*/) const {
  fail(ErrorKind::unsupported, "kingpost's own worker cannot run a {}", traits_.name);
}

const CaseKind& kind_of(const Case& test_case) {
  return test_case.kind ? *test_case.kind : kind_of(test_case.workload);
}

const CaseKind& kind_of(const Workload& workload) {
  return workload.is_llama() ? llama_kind() : graph_kind();
}

int64_t bytes_passed_in_and_out(const Workload& workload) {
  int64_t bytes = 0;
  for (const auto& input : workload.inputs) {
    if (!input.constant) bytes = checked_add(bytes, byte_size(input.type));
  }
  for (const auto& output : workload.outputs) bytes = checked_add(bytes, byte_size(output.type));
  return bytes;
}

}  // namespace kingpost
