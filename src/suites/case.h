// What every reader gives.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "suites/workload.h"

namespace kingpost {

/// A rate that the suite's own file asks for.
struct Metric {
  std::string type;  ///< "gflops", "bandwidth", or one of a Llama case's two below.
  double work = 0;   ///< The flops or bytes of one call, or the tokens of a phase.
};
inline constexpr const char* first_token_metric = "time_to_first_token";
inline constexpr const char* token_rate_metric = "tokens_per_second";

/// The suite's own accuracy rule, which must hold as well as the checker's bound.
struct AccuracyRule {
  /// The norm of the error is below this share of the norm of the reference.
  std::optional<double> relative_l2{};
  /// Each error is at most atol + rtol * |reference|.
  struct Allclose {
    double rtol = 0;
    double atol = 0;
  };
  std::optional<Allclose> allclose{};
  /// How many independent draws of the inputs must pass.
  int draws = 1;
};

/// A time that someone else measured, on other hardware.
struct PublishedTime {
  std::string hardware;
  std::string implementation;
  std::string statistic;
  double ns = 0;
};

/// Why a case cannot run.
struct CaseProblem {
  /// True for an operator or type that kingpost lacks. Otherwise the file is wrong.
  bool unsupported = false;
  /// For a wrong file it names the file, the case and the field.
  std::string message;
};

class CaseKind;

struct Case {
  std::string suite;
  std::string name;
  /// If set, only the names and labels below mean anything.
  std::optional<CaseProblem> problem{};

  Workload workload{};
  /// Set by a reader whose cases are more than their workloads. The harness's `kind_of` gives every
  /// case's kind.
  std::shared_ptr<const CaseKind> kind{};
  /// What a user's kernel receives beside the tensors: attributes, tile sizes and the like.
  Attributes parameters{};

  AccuracyRule rule{};
  std::vector<Metric> metrics{};
  std::optional<PublishedTime> published{};

  /// `--preset NAME` selects the cases that list NAME, and `all` selects every case.
  std::vector<std::string> presets{};
  /// If false, the case runs only when a preset selects it.
  bool by_default = true;
  /// Reports lead with a primary case.
  bool primary = false;
  /// Provenance and other text to keep and show.
  std::map<std::string, std::string> labels{};
};

struct Suite {
  std::string name;
  std::vector<Case> cases;
  /// Values for a tuner to sweep, by parameter.
  std::map<std::string, std::vector<std::int64_t>> tunable_space{};
  /// To be shown once on standard error: text that was passed over, for one.
  std::vector<std::string> warnings{};
};

}  // namespace kingpost
