// Drawing a Llama case's inputs, and judging its logits.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/cases/llama/llama.h"
#include "harness/cases/llama/reference.h"
#include "harness/checking/self_test.h"
#include "harness/failure.h"
#include "harness/inputs/random.h"
#include "suites/llama_case.h"

namespace kingpost {
namespace {

class DrawnTokens final : public Source {
 public:
  DrawnTokens(const TensorType& type, int64_t vocabulary, std::uint64_t key)
      : Source(type), vocabulary_(vocabulary), key_(key) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<llama::Token*>(out)[i] =
          static_cast<llama::Token>(derive_key(key_, first + i) % vocabulary_);
    }
  }

 private:
  std::uint64_t vocabulary_;
  std::uint64_t key_;
};

/// The root mean square of the relative error that one step of the model makes in this type.
double typical_rounding(const std::string& type, const LlamaCase& llama) {
  // Half a unit in the last place at most, spread evenly, over significands from 1 to 2.
  const auto with_bits = [](int bits) { return std::ldexp(0.425, -bits); };
  if (type == "bf16") return with_bits(8);
  if (type == "f16") return with_bits(11);
  // A block's largest element, which is typically 2.4 times its root mean square, becomes 127.
  if (type == "int8") return 2.4 / 127 / std::sqrt(12.0);
  if (type != "f32") {
    throw Failure(Status::incorrect_dtype,
                  fmt::format("the worker states the type '{}', and there is a rule only for f32, "
                              "f16, bf16 and int8",
                              type));
  }
  // Here the sums matter more than the storing: the longest, added in order. So does the angle of
  // a late position, of which the few fast rotations feel the rounding.
  const auto length = static_cast<double>(llama.prompt + llama.tokens);
  const auto depth = static_cast<double>(std::max(llama.config.width, llama.config.hidden));
  return with_bits(24) * std::hypot(std::sqrt(8 + std::max(depth, length) / 2), length / 16);
}

class LogitsExpectation final : public Expectation {
 public:
  LogitsExpectation(const Case& test_case, Math math, std::shared_ptr<const LlamaLogits> logits)
      : workload_(test_case.workload),
        rule_(test_case.rule),
        math_(math),
        logits_(std::move(logits)) {}

  CheckReport check(std::span<const ConstView> outputs, Parallel& parallel) const override {
    return check_as(llama_types_of(workload_), outputs, parallel);
  }

  CheckReport check_as(const StatedTypes& types, std::span<const ConstView> outputs,
                       Parallel& parallel) const override {
    return bounded_for(types)->check(outputs, parallel);
  }

  bool finite() const override {
    return std::ranges::all_of(logits_->values, [](double value) { return std::isfinite(value); });
  }

  bool admits_zeros() const override {
    return bounded_for(llama_types_of(workload_))->admits_zeros();
  }

  void dump(const std::filesystem::path& folder) const override {
    bounded_for(llama_types_of(workload_))->dump(folder);
  }

 private:
  std::unique_ptr<Expectation> bounded_for(const StatedTypes& types) const {
    const LlamaCase llama = llama_case_of(workload_);
    constexpr double inexact_product = 0x1p-16;
    const double rounding =
        std::max({typical_rounding(types.activations, llama), typical_rounding(types.cache, llama),
                  math_ == Math::fast ? inexact_product : 0});
    const Workload::Output& output = workload_.outputs.front();
    WantedOutput wanted = unmeasured_output(output.name, output.type);
    std::ranges::copy(logits_->values, wanted.values().begin());
    widen_by_samples(wanted, {&logits_->errors, 1}, {.gain = rounding});
    auto expectation = expect_outputs(
        {wanted}, rule_, method_under(math_, "f64, every logit after the prompt and each step"));
    if (llama.tokens == 0) return expectation;

    // Each position's logits are those for other inputs than the next one's.
    const WantedOutput shifted = unmeasured_output(output.name, output.type);
    std::ranges::rotate_copy(logits_->values, logits_->values.begin() + llama.config.vocabulary,
                             shifted.values().begin());
    if (expectation->admits({&shifted, 1})) refuse_toothless_bound("another position's logits");
    return expectation;
  }

  const Workload& workload_;
  const AccuracyRule& rule_;
  Math math_;
  std::shared_ptr<const LlamaLogits> logits_;
};

class LlamaOracle final : public Oracle {
 public:
  LlamaOracle(const Case& test_case, std::uint64_t seed, Parallel& parallel)
      : case_(test_case), workload_(test_case.workload), seed_(seed), parallel_(parallel) {}

  std::vector<SourcePtr> draw(std::uint64_t draw) override {
    const llama::Model model = llama_model_of(workload_, seed_);
    const Workload::Input& tokens = workload_.inputs.front();
    std::vector<SourcePtr> sources{
        std::make_shared<DrawnTokens>(tokens.type, model.config.vocabulary,
                                      derive_key(derive_key(seed_, tokens.recipe.seed), draw))};
    while (sources.size() < workload_.inputs.size()) {
      const Workload::Input& input = workload_.inputs[sources.size()];
      sources.push_back(model.weights.at(input.name));
      if (input.recipe.encoding != Encoding::plain) {
        const auto [codes, scales] = llama::coded_sources(coding_of(input), sources.back());
        sources.back() = codes;
        sources.push_back(scales);
      }
    }
    return sources;
  }

  std::shared_ptr<const Expectation> expect(const std::vector<SourcePtr>& inputs, Math math,
                                            Variation /*variation*/) override {
    std::vector<llama::Token> tokens(element_count(inputs.front()->type().shape));
    inputs.front()->read(0, std::ssize(tokens), tokens.data());
    if (tokens != tokens_) {
      logits_ = std::make_shared<const LlamaLogits>(llama_reference(workload_, inputs, parallel_));
      tokens_ = std::move(tokens);
    }
    auto expectation = std::make_unique<LogitsExpectation>(case_, math, logits_);
    if (!expectation->finite()) {
      throw Failure(Status::invalid_reference, "the model gives logits that are not finite");
    }
    return expectation;
  }

  DrawTraits traits() override {
    return {.varies = true, .freedoms = std::vector(workload_.inputs.size(), Freedom::fixed)};
  }

  int64_t bytes() const override { return llama_reference_bytes(workload_, parallel_.threads()); }

 private:
  const Case& case_;
  const Workload& workload_;
  std::uint64_t seed_;
  Parallel& parallel_;
  /// The last reference, which serves either kind of mathematics.
  std::vector<llama::Token> tokens_;
  std::shared_ptr<const LlamaLogits> logits_;
};

}  // namespace

std::unique_ptr<Oracle> make_llama_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel) {
  return std::make_unique<LlamaOracle>(test_case, seed, parallel);
}

}  // namespace kingpost
