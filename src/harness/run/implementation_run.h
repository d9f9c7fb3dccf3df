#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/case_kind.h"
#include "harness/launch/implementation.h"
#include "harness/run/audit.h"
#include "harness/run/validator.h"
#include "harness/timing/rounds.h"

namespace kingpost {

/// What all the implementations in one case share.
struct CaseContext {
  const Case& test_case;
  const Settings& settings;
  Cost cost;
  /// Whether each timed call gets inputs of its own.
  bool guarded;
  /// Whether there is more than one implementation.
  bool compared;
  StagingArea& staging;
  Validator& validator;
  Parallel& parallel;
};

/// Whose clock times an implementation's calls.
enum class ClockOwner : std::uint8_t { worker, harness };

/// The harness does wherever there is a user's kernel and the back end is the processor, unless the
/// worker is a runner, or is or meets an old build. `all` are those in the case.
ClockOwner clock_owner_of(const Implementation& implementation,
                          std::span<Implementation* const> all, const Case& test_case);

/// One implementation in one case. The first failure becomes its result, and later steps do
/// nothing.
class ImplementationRun final : public Timeable {
 public:
  ImplementationRun(Implementation& implementation, Result& result, const CaseContext& context,
                    ClockOwner clock_owner);

  const Implementation& implementation() const { return implementation_; }
  Result& result() { return result_; }
  /// Whether it has passed all of this case's checks already, beside an earlier candidate.
  bool is_settled() const { return implementation_.settled.contains(context_.test_case.name); }

  // The steps, in their order.
  /// Describes the case, which the worker may decline.
  void enter();
  /// Checks each route on the staged draw, and keeps the fastest that passes.
  void qualify();
  /// In place of that, for a profile: prepares the first route and calls it.
  void call_unchecked();
  /// Checks one more call. `occasion` says in a failure's message what the inputs were.
  void check_again(const std::string& occasion);
  /// Checks many more calls on the same inputs, to find a result that is wrong now and then.
  void repeat();
  /// Learns how many calls make a round.
  void warm_up();
  /// For a case with phases: the nanoseconds of its last call's decoding, done again.
  double time_decoding();
  /// For user code: checks some of the calls of its rounds, and its clock. Returns false if none
  /// of those calls' inputs has a reference, as a task file's might not.
  bool audit();
  /// Lets the worker free the case.
  void leave();

  void disqualify(Status status, const std::string& message);
  /// The calls that were timed in the last round.
  int64_t calls_per_round() const { return calls_per_round_; }

  ClockOwner clock_owner() const { return clock_owner_; }
  std::string timer() const;

  bool alive() const override { return result_.status == Status::passed; }
  Round round() override;
  void end_process() override;
  void renew() override;
  double call_seconds() const override { return call_ns_ / 1e9; }
  double renewal_seconds() const override;

 private:
  struct Trial {
    std::string route;
    CheckReport report{};
    std::optional<Failure> failure{};
    double call_ns = 0;
    double setup_ns = 0;
    Preparation preparation{};
  };

  /// What checking some calls found.
  struct Findings {
    int64_t checked = 0;
    int64_t wrong = 0;
    int64_t wholly_wrong = 0;
    /// Of the first that was wrong.
    CallInputs call_inputs{};
    Poison poison = Poison::nan;
    std::string message{};
  };
  /// Around the inputs of timed calls. The first checked call has NaN.
  static constexpr Poison timed_poison = Poison::huge;
  /// Receives a timed call, whose outputs are in that frame.
  using Witness =
      std::function<void(const CallInputs& call_inputs, int64_t frame, double ns, bool batched)>;

  void attempt(const std::function<void()>& step);
  void open_case();
  void set_limits();
  void prepare(const std::string& route);
  double call_once(const CallInputs& call_inputs = as_staged, Poison poison = Poison::nan);
  CheckReport checked_call();
  Trial try_route(const std::string& route, double best_ns);
  double best_of_rounds();
  void retry_close_routes(std::vector<Trial>& trials, double best_ns);
  void record(const CheckReport& report);
  void note_peak();

  void open_audit();
  void keep_for_audit(const CallInputs& call_inputs, int64_t frame, double ns, bool batched);
  /// Does nothing if the inputs have no reference.
  void examine(const CallInputs& call_inputs, Poison poison,
               std::span<const std::byte> output_bytes, Findings& findings);
  bool is_right_once(const CallInputs& call_inputs, Poison poison);
  /// Says so if it is what lies around the inputs that makes such a call wrong.
  std::string blame_on_poison(const CallInputs& call_inputs, Poison poison);
  [[noreturn]] void fail_audit(Findings findings);

  Round time_round();
  std::vector<double> time_repeated(int64_t samples, int64_t calls);
  std::vector<double> time_guarded(int64_t calls, const Witness& witness);
  int64_t calls_per_window() const;
  /// The time of one of the calls.
  double time_window(int64_t calls, const Witness& witness);
  std::vector<CallInputs> fill_frames(int64_t count);
  std::string label() const;

  Implementation& implementation_;
  WorkerClient& worker_;
  Result& result_;
  CaseContext context_;
  ClockOwner clock_owner_;
  int64_t flush_bytes_;

  std::vector<std::string> routes_;
  bool case_open_ = false;
  std::string route_;
  /// Decides the bound that the prepared route is held to.
  Math math_ = Math::exact;
  Preparation preparation_;
  double setup_ns_ = 0;
  double call_ns_ = 0;
  /// Whether `call_ns_` is from a checked call that has not yet served as a sample.
  bool checked_call_unused_ = false;
  /// Of the last checked call of user code.
  std::uint64_t output_digest_ = 0;
  int64_t calls_per_round_ = 1;
  /// Whether `call_ns_` is by the harness's clock.
  bool has_had_window_ = false;
  /// Whether the kernel returns the same memory from one call after another.
  bool reuses_results_ = false;
  int escapes_ = 0;
  std::optional<Audit> audit_;
  /// Of the timed calls that have been checked so far.
  Findings audited_;
};

}  // namespace kingpost
