#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph_data.h"
#include "harness/session/audit.h"
#include "harness/session/examiner.h"
#include "harness/session/roster.h"
#include "harness/timing/rounds.h"

namespace kingpost {

/// What all the entrants in one case share.
struct Venue {
  const Case& test_case;
  const Settings& settings;
  Cost cost;
  /// Whether each timed call gets inputs of its own.
  bool guarded;
  /// Whether there is more than one entrant.
  bool compared;
  Stage& stage;
  Examiner& examiner;
  Parallel& parallel;
};

/// One implementation in one case. The first failure becomes its result, and later steps do
/// nothing.
class Entrant final : public Competitor {
 public:
  Entrant(Contestant& contestant, Result& result, const Venue& venue, Timekeeper timekeeper);

  const Contestant& contestant() const { return contestant_; }
  Result& result() { return result_; }

  // The steps, in their order.
  /// Describes the case, which the worker may decline.
  void enter();
  /// Checks each route on the stage's draw, and keeps the fastest that passes.
  void qualify();
  /// Checks one more call. `occasion` says in a failure's message what the inputs were.
  void check_again(const std::string& occasion);
  /// Checks many more calls on the same inputs, to find a result that is wrong now and then.
  void repeat();
  /// Learns how many calls make a round.
  void warm_up();
  /// For a Llama case: the nanoseconds of its last call's decoding, done again.
  double time_decoding();
  /// For user code: checks some of the calls of its rounds, and its clock. Returns false if none
  /// of those calls' inputs has a reference, as a task file's might not.
  bool audit();
  /// Lets the worker free the case.
  void leave();

  void disqualify(Status status, const std::string& message);
  /// The calls that were timed in the last round.
  int64_t calls_per_round() const { return calls_per_round_; }

  Timekeeper timekeeper() const { return timekeeper_; }
  std::string timer() const;

  bool alive() const override { return result_.status == Status::passed; }
  Round round() override;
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
    Variant variant{};
    Poison poison = Poison::nan;
    std::string message{};
  };
  /// Around the inputs of timed calls. The first checked call has NaN.
  static constexpr Poison timed_poison = Poison::huge;
  /// Receives a timed call, whose outputs are in that frame.
  using Witness =
      std::function<void(const Variant& variant, int64_t frame, double ns, bool batched)>;

  void attempt(const std::function<void()>& step);
  void open_case();
  void set_limits();
  void prepare(const std::string& route);
  double call_once(const Variant& variant = as_drawn, Poison poison = Poison::nan);
  CheckReport checked_call();
  Trial try_route(const std::string& route, double best_ns);
  double best_of_rounds();
  void retry_close_routes(std::vector<Trial>& trials, double best_ns);
  void record(const CheckReport& report);
  void note_peak();

  void open_audit();
  void keep_for_audit(const Variant& variant, int64_t frame, double ns, bool batched);
  /// Does nothing if the inputs have no reference.
  void examine(const Variant& variant, Poison poison, std::span<const std::byte> output_bytes,
               Findings& findings);
  bool is_right_once(const Variant& variant, Poison poison);
  /// Says so if it is what lies around the inputs that makes such a call wrong.
  std::string blame_on_poison(const Variant& variant, Poison poison);
  [[noreturn]] void fail_audit(Findings findings);

  Round time_round();
  std::vector<double> time_repeated(int64_t samples, int64_t calls);
  std::vector<double> time_guarded(int64_t calls, const Witness& witness);
  int64_t calls_per_window() const;
  /// The time of one of the calls.
  double time_window(int64_t calls, const Witness& witness);
  std::vector<Variant> fill_frames(int64_t count);
  std::string label() const;

  Contestant& contestant_;
  WorkerClient& worker_;
  Result& result_;
  Venue venue_;
  Timekeeper timekeeper_;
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
