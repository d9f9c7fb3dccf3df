#include <fmt/core.h>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/cases/llama/llama.h"
#include "harness/failure.h"
#include "kingpost/error.h"
#include "suites/llama_case.h"

namespace kingpost {
namespace {

class LlamaKind final : public CaseKind {
 public:
  LlamaKind()
      : CaseKind({.name = "Llama model", .tunes_our_kernels = false, .lists_constants = false}) {}

  Cost cost(const Case& test_case) const override { return llama_cost(test_case.workload).whole; }

  std::optional<PhaseCosts> phases(const Case& test_case) const override {
    const Workload& workload = test_case.workload;
    const LlamaCase llama = llama_case_of(workload);
    const LlamaCost costs = llama_cost(workload);
    return PhaseCosts{costs.prefill,
                      costs.step,
                      {llama.prompt, llama.tokens, costs.weight_bytes, costs.cache_bytes,
                       llama_types_of(workload)}};
  }

  Overview overview(const Case& test_case, const Context& context, Math math) const override {
    const LlamaCost costs = llama_cost(test_case.workload);
    Overview shown{costs.whole.flops, costs.whole.bytes_read + costs.whole.bytes_written,
                   costs.weight_bytes + costs.cache_bytes};
    try {
      shown.memory = checked_add(llama_decoder_bytes(context, math, test_case.workload),
                                 bytes_passed_in_and_out(test_case.workload));
    } catch (const Error& error) {
      shown.explanation = fmt::format("kingpost cannot plan this case: {}", error.what());
    }
    return shown;
  }

  // Each token reads the same weights.
  Effort effort(const Case& test_case) const override {
    return {.distinct_bytes = llama_cost(test_case.workload).weight_bytes,
            .has_variations = false,
            .peer_calls = 2};
  }

  std::unique_ptr<Oracle> oracle(const Case& test_case, const Settings& settings,
                                 Parallel& parallel) const override {
    return make_llama_oracle(test_case, settings.seed, parallel);
  }

  bool compares_draws(const Case& /*test_case*/, bool /*varies*/) const override { return false; }

  void require_able(const Implementation& implementation,
                    const Context& /*context*/) const override {
    if (implementation.is_user_kernel()) {
      throw Failure(Status::unsupported, "a kernel cannot run a whole Llama model; a runner can");
    }
  }

  std::optional<int64_t> working_bytes(const Case& test_case, const Implementation& implementation,
                                       const Context& context, Math math) const override {
    if (implementation.role != Role::ours) return std::nullopt;
    return llama_decoder_bytes(context, math, test_case.workload);
  }

  std::unique_ptr<Prepared> prepare(const Job& job) const override { return prepare_llama(job); }
};

}  // namespace

StatedTypes llama_types_of(const Workload& workload) {
  return {llama_weight_types(workload),
          llama::rounds_activations(llama_case_of(workload).weights) ? "int8" : "f32",
          std::string(dtype_name(llama_case_of(workload).cache))};
}

const CaseKind& llama_kind() {
  static const LlamaKind kind;
  return kind;
}

}  // namespace kingpost
