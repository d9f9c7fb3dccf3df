#include "harness/checking/checker.h"

#include <array>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "harness/checking/graph_bound.h"
#include "harness/checking/tally.h"
#include "harness/dumps/npy.h"

namespace kingpost {
namespace {

Allowance allowance_for(const WantedOutput& wanted, const AccuracyRule& rule) {
  const AccuracyRule::Allclose close = rule.allclose.value_or(AccuracyRule::Allclose{0, infinite});
  return {precision_of(wanted.type.dtype), close.rtol, close.atol};
}

Tally tally_output(const WantedOutput& wanted, const void* got, const AccuracyRule& rule,
                   Parallel& parallel) {
  const TensorType& type = wanted.type;
  const Allowance allowance = allowance_for(wanted, rule);
  const int64_t count = element_count(type.shape);
  const int64_t parts = std::clamp<int64_t>(count / (16 * reference_chunk), 1, 256);
  std::vector<Tally> tallies(parts, Tally(type.shape));
  parallel.for_each(parts, [&](int64_t part, int /*thread*/) {
    const Range range = even_part(count, parts, part, reference_chunk);
    std::array<double, reference_chunk> wide{};
    for (int64_t first = range.begin; first < range.end; first += reference_chunk) {
      const CheckedChunk chunk{{first, std::min(reference_chunk, range.end - first)},
                               wide.data(),
                               wanted.tensor->values() + first,
                               wanted.tensor->sigmas() + first};
      widen_to_f64(static_cast<const char*>(got) + first * element_size(type.dtype), type.dtype,
                   chunk.run.count, wide.data());
      tallies[part].add(chunk, allowance);
    }
  });
  for (int64_t part = 1; part < parts; ++part) tallies[0].merge(tallies[part]);
  return tallies[0];
}

/// The norm of the error as a share of the most that it may be.
double share_of_norm(const Tally& tally, const WantedOutput& wanted) {
  if (tally.error_squares == 0 || wanted.error_norm == infinite) return 0;
  const Precision precision = precision_of(wanted.type.dtype);
  const double least = precision.rounding(0) + allowed_sigmas * least_sigma;
  const double rounding = precision.roundoff * std::sqrt(tally.wanted_squares) +
                          least * std::sqrt(static_cast<double>(wanted.count()));
  return std::sqrt(tally.error_squares) / (wanted.error_norm + rounding);
}

/// Empty if the output is right.
std::string fault_of(const Tally& tally, const WantedOutput& wanted, const AccuracyRule& rule) {
  const double relative_error = tally.relative_error();
  if (tally.mismatches.count() > 0) {
    const bool by_rule_alone = tally.beyond_bound == 0;
    return tally.mismatches.describe() + (by_rule_alone ? ", by the suite's allclose rule" : "");
  }
  if (const double share = share_of_norm(tally, wanted); share > 1) {
    return fmt::format(
        "the error's norm is {:.3g} of the reference's, but rounding explains at most {:.3g}",
        relative_error, relative_error / share);
  }
  if (rule.relative_l2 && relative_error > 0 && relative_error >= *rule.relative_l2) {
    return fmt::format("the error's norm is {:.3g} of the reference's, but the suite allows {:.3g}",
                       relative_error, *rule.relative_l2);
  }
  return "";
}

/// `got` is in f64, and null for zeros. It stops at the first chunk that is wrong.
bool would_pass(const WantedOutput& wanted, const double* got, const AccuracyRule& rule) {
  const std::array<double, reference_chunk> zeros{};
  Tally tally(wanted.type.shape);
  for (int64_t first = 0; first < wanted.count() && tally.mismatches.count() == 0;
       first += reference_chunk) {
    tally.add({{first, std::min(reference_chunk, wanted.count() - first)},
               got != nullptr ? got + first : zeros.data(),
               wanted.tensor->values() + first,
               wanted.tensor->sigmas() + first},
              allowance_for(wanted, rule));
  }
  return fault_of(tally, wanted, rule).empty();
}

class WholeExpectation final : public Expectation {
 public:
  WholeExpectation(std::vector<WantedOutput> outputs, const AccuracyRule& rule, std::string method)
      : outputs_(std::move(outputs)), rule_(rule), method_(std::move(method)) {}

  CheckReport check(std::span<const ConstView> outputs, Parallel& parallel) const override {
    if (outputs.size() != outputs_.size()) {
      reject("the checker got {} outputs, but the case has {}", outputs.size(), outputs_.size());
    }
    CheckReport report;
    report.method = method_;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const WantedOutput& wanted = outputs_[i];
      if (outputs[i].type != wanted.type || !is_dense(wanted.type.shape, outputs[i].strides)) {
        reject("the checker needs {} as a dense {}", wanted.name, to_string(wanted.type));
      }
      const Tally tally = tally_output(wanted, outputs[i].data, rule_, parallel);
      report.relative_error = std::max(report.relative_error, tally.relative_error());
      report.worst_share =
          std::max({report.worst_share, tally.worst_share, share_of_norm(tally, wanted)});
      report.wrong_elements += tally.mismatches.count();
      const std::string fault = fault_of(tally, wanted, rule_);
      if (fault.empty()) continue;
      if (!report.failure) report.failure = tally.mismatches.fields(wanted.name);
      report.message +=
          fmt::format("{}{}: {}", report.message.empty() ? "" : "\n", wanted.name, fault);
    }
    report.passed = report.message.empty();
    return report;
  }

  bool finite() const override {
    return std::ranges::all_of(outputs_, [](const WantedOutput& output) {
      return std::ranges::all_of(output.values(),
                                 [](double value) { return std::isfinite(value); });
    });
  }

  bool admits_zeros() const override {
    return !is_empty() && std::ranges::all_of(outputs_, [&](const WantedOutput& output) {
      return would_pass(output, nullptr, rule_);
    });
  }

  std::vector<WantedOutput> wanted() const override { return outputs_; }

  bool admits(std::span<const WantedOutput> outputs) const override {
    return !is_empty() &&
           std::ranges::equal(outputs_, outputs,
                              [&](const WantedOutput& own, const WantedOutput& other) {
                                return would_pass(own, other.tensor->values(), rule_);
                              });
  }

  void dump(const std::filesystem::path& folder) const override {
    for (const WantedOutput& output : outputs_) {
      write_npy(folder / (npy_stem(output.name) + ".wanted.npy"), output.type.shape,
                output.tensor->values());
    }
  }

 private:
  bool is_empty() const {
    return std::ranges::all_of(outputs_,
                               [](const WantedOutput& each) { return each.count() == 0; });
  }

  std::vector<WantedOutput> outputs_;
  AccuracyRule rule_;
  std::string method_;
};

}  // namespace

std::unique_ptr<Expectation> expect(const Graph& graph, const std::vector<SourcePtr>& inputs,
                                    const AccuracyRule& rule, Parallel& parallel, Math math,
                                    Variation variation) {
  const bool varied = variation != Variation::none;
  std::vector<WantedOutput> outputs = bounded_outputs(graph, inputs, parallel, math, varied);
  const bool measured = !outputs.empty() && outputs.front().error_norm < infinite;
  allow_for(variation, outputs);
  // A suite's rule is for its own inputs.
  return expect_outputs(
      std::move(outputs), varied ? AccuracyRule{} : rule,
      method_under(math, measured ? "f64, every element, measured bound" : "f64, every element"));
}

std::string method_under(Math math, const std::string& method) {
  return math == Math::fast ? method + ", norm-wise bound" : method;
}

std::unique_ptr<Expectation> expect_outputs(std::vector<WantedOutput> outputs,
                                            const AccuracyRule& rule, std::string method) {
  return std::make_unique<WholeExpectation>(std::move(outputs), rule, std::move(method));
}

}  // namespace kingpost
