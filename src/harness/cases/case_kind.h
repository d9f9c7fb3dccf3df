// All that the harness needs to know of a case: its cost, its inputs and right answers, and how a
// worker gets it. Each folder here implements it, and no code outside asks which kind a case has.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph_data.h"
#include "harness/checking/oracle.h"
#include "harness/launch/implementation.h"
#include "harness/settings.h"
#include "harness/worker/executor.h"
#include "suites/case.h"

namespace kingpost {

/// The defaults are those of a graph.
struct KindTraits {
  std::string_view name;
  /// Whether the workload says all, so that two cases with the same one compute the same thing.
  bool workload_is_complete = true;
  /// Whether the reference is the user's own code.
  bool is_user_code = false;
  /// Whether only a user's kernel or runner can implement it.
  bool needs_user_kernel = false;
  /// Whether draws are held in memory, and may all be alike. Otherwise they are generated from the
  /// workload's recipes as they are read.
  bool holds_draws = false;
  /// Whether a user's kernel gets a new process after each case.
  bool restarts_user_kernels = false;
  bool tunes_our_kernels = true;
  bool tunes_user_kernels = true;
  /// Whether there are few enough constants for `kingpost list` to name them.
  bool lists_constants = true;
};

/// A call that takes a prompt and then generates, of which the two parts are timed apart.
struct PhaseCosts {
  Cost prefill;
  /// The mean for one later token.
  Cost step;
  /// With the types that the case asks for, which hold for an implementation that states none.
  Generation generation;
};

/// What `kingpost list` shows.
struct Overview {
  int64_t flops = 0;
  int64_t bytes = 0;
  /// Inputs, outputs, and all that kingpost's compiled program holds.
  int64_t memory = 0;
  std::string explanation{};
};

/// For guessing how long a case will take.
struct Effort {
  /// The bytes that are drawn and checked. A call may read them many times.
  int64_t distinct_bytes = 0;
  /// Whether the reference takes only a pass over them, and none of the case's flops.
  bool has_cheap_reference = false;
  bool has_variations = true;
  /// The calls that a peer makes while it chooses a route.
  int peer_calls = 10;
};

class CaseKind {
 public:
  explicit CaseKind(const KindTraits& traits) : traits_(traits) {}
  virtual ~CaseKind() = default;

  const KindTraits& traits() const { return traits_; }

  // What it is.
  /// The text that defines the case beside its workload, for the digests of the history.
  virtual std::optional<std::string> source() const { return std::nullopt; }
  /// Why its definition failed when it was read, if it did. It then runs as `invalid_reference`.
  virtual std::string fault() const { return ""; }

  // Its cost.
  virtual Cost cost(const Case& test_case) const = 0;
  virtual std::optional<PhaseCosts> phases(const Case& /*test_case*/) const { return std::nullopt; }
  virtual Overview overview(const Case& test_case, const Context& context, Math math) const = 0;
  virtual Effort effort(const Case& test_case) const;

  // Its inputs and right answers.
  /// The case and `parallel` must outlive the oracle. Throws Failure if it cannot be made.
  virtual std::unique_ptr<Oracle> oracle(const Case& test_case, const Settings& settings,
                                         Parallel& parallel) const = 0;
  /// Whether the bound must be shown to reject the output for another draw, which takes a second
  /// reference. `varies` says that more are being computed anyway.
  virtual bool compares_draws(const Case& test_case, bool varies) const = 0;
  /// The same case, with gains and biases that are not 1 and 0.
  virtual Case with_other_gains(Case test_case) const;

  // How a worker gets it.
  /// Workers for this kind alone, which stand in for the session's of the same names. They are
  /// started once, and serve all its cases.
  virtual std::vector<Implementation> start_own_implementations(const Settings& /*settings*/,
                                                                int /*memory*/) const {
    return {};
  }
  /// Throws `unsupported` if it is known beforehand that the implementation cannot run the case.
  virtual void require_able(const Implementation& /*implementation*/,
                            const Context& /*context*/) const {}
  /// What a worker holds beside its frame. Empty if that is just the workload's constants.
  virtual std::optional<int64_t> working_bytes(const Case& test_case,
                                               const Implementation& implementation,
                                               const Context& context, Math math) const = 0;
  virtual FrameLayout frame_layout(const Case& test_case) const;
  /// The protocol's `model_file`, from which a worker builds the case for itself.
  virtual std::optional<std::string> model_file() const { return std::nullopt; }
  /// In kingpost's own worker. Unless overridden, it throws `unsupported`.
  virtual std::unique_ptr<Prepared> prepare(const Job& job) const;

 private:
  KindTraits traits_;
};

const CaseKind& kind_of(const Case& test_case);
/// For a worker, which is sent only the workload.
const CaseKind& kind_of(const Workload& workload);

inline Cost cost_of(const Case& test_case) { return kind_of(test_case).cost(test_case); }

/// Of the outputs, and the inputs that are not constants.
int64_t bytes_passed_in_and_out(const Workload& workload);

}  // namespace kingpost
