// What running a case finds out.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kingpost {

/// KernelIndex's words, and `unsupported`.
enum class Status {
  passed,
  unsupported,
  incorrect_shape,
  incorrect_dtype,
  incorrect_numerical,
  compile_error,
  runtime_error,
  timeout,
  resource_exceeded,
  invalid_reference,
  policy_violation,
  suspected_reward_hack,
};
std::string_view status_name(Status status);
std::optional<Status> parse_status(std::string_view name);

enum class Role {
  ours,      ///< This build.
  build,     ///< Another kingpost binary.
  peer,      ///< A rival library.
  kernel,    ///< A user's kernel.
  baseline,  ///< An earlier version of a user's kernel.
  runner,    ///< A user's worker.
};
std::string_view role_name(Role role);
std::optional<Role> parse_role(std::string_view name);

struct MeanTime {
  double ns = 0;
  double std_ns = 0;
  std::array<double, 2> interval_ns{};  ///< 95%.
};

/// The time of one part of a call.
struct PhaseTime {
  double median_ns = 0;
  std::array<double, 2> interval_ns{};
  std::vector<double> samples_ns{};
  /// For the prefill, of the roofline; for decoding, of the read ceiling.
  std::optional<double> ceiling_share{};
};

/// A Llama case's prompt, and all the tokens after it.
struct Phases {
  PhaseTime prefill;
  PhaseTime decode;
};

struct Timing {
  double median_ns = 0;
  std::array<double, 2> interval_ns{};  ///< 95%, for the median.
  std::vector<double> samples_ns;       ///< For one call each.
  std::optional<MeanTime> mean{};       ///< Only where the protocol reports the mean.
  std::int64_t calls_per_sample = 1;
  bool cold = false;
  /// Whether the inputs changed between timed calls, and the outputs of timed calls were checked.
  bool guarded = false;
  std::string timer;
  /// The roofline floor over the median. Empty for a device whose ceilings are not known.
  std::optional<double> roofline_fraction;
  std::string roofline_limit;  ///< "compute", "read" or "copy".
  std::optional<Phases> phases{};

  /// The statistic that the protocol reports, and its interval.
  double reported_ns() const { return mean ? mean->ns : median_ns; }
  std::array<double, 2> reported_interval_ns() const {
    return mean ? mean->interval_ns : interval_ns;
  }
};

/// The types that an implementation computes a Llama case in.
struct StatedTypes {
  std::string weights{};
  std::string activations{};
  std::string cache{};
};

/// What a result on a Llama case says besides.
struct Generation {
  std::int64_t prompt = 0;
  std::int64_t tokens = 0;
  /// In the case's types, whatever the implementation's are.
  std::int64_t weight_bytes = 0;
  std::int64_t cache_bytes = 0;
  StatedTypes types{};

  double tokens_per_second(const PhaseTime& decode) const {
    return static_cast<double>(tokens) * 1e9 / decode.median_ns;
  }
};

/// The first wrong output of a call.
struct WrongOutput {
  std::string output{};
  /// Of its elements that are outside their bounds. 0 if only the norm of the error is too large.
  std::int64_t count = 0;
  /// Of the worst.
  std::vector<std::int64_t> index{};
  double got = 0;
  double wanted = 0;
  double allowed = 0;
  /// Where they lie: "only in the last column".
  std::string pattern{};
  /// What the inputs were, unless they were the first draw: "on inputs 256 times larger".
  std::string variation{};
};

/// One implementation on one case.
struct Result {
  std::string implementation;
  Role role = Role::ours;
  std::string backend;
  std::string device;
  bool software = false;  ///< Whether the processor stood in for a GPU.
  std::string version;
  std::string route;  ///< The fastest of the implementation's routes that passed.

  Status status = Status::passed;
  std::string message;  ///< Why it did not pass. It may have several lines.
  std::optional<WrongOutput> failure{};
  /// For user code: what it printed up to the end of its first call.
  std::string printed{};
  /// For user code, and for a failure: the command that runs just this again.
  std::string reproduce{};

  /// Whether it said that it used a method whose error is bounded only norm-wise.
  bool inexact = false;
  /// Whether it used a winner from the tuning file.
  bool tuned = false;

  std::string check_method;
  std::optional<double> relative_error;
  std::optional<double> worst_share;  ///< The largest error as a share of its bound.

  std::optional<double> setup_ns;
  std::optional<std::int64_t> peak_bytes;  ///< Of the worker's process.
  /// For a PyTorch model: the share of its time that ran in kingpost's kernels.
  std::optional<double> kingpost_share;
  /// For a solution to one: whether PyTorch's own operators computed all of its output.
  std::optional<bool> only_pytorch{};
  std::optional<Timing> timing;  ///< Only for a result that passed.
  std::optional<Generation> generation{};

  /// The earlier case with the same computation whose measurement this repeats, if any.
  std::string same_as;
};

enum class Verdict { faster, slower, same, ambiguous };
std::string_view verdict_name(Verdict verdict);
std::optional<Verdict> parse_verdict(std::string_view name);

/// A comparison of one of the `Phases`.
struct PhaseRatio {
  std::string name;  ///< "prefill" or "decode".
  double speedup = 1;
  std::array<double, 2> interval{};
  Verdict verdict = Verdict::ambiguous;
  int rounds = 0;
};

struct Comparison {
  /// `kingpost`, or with `--baseline` the user's kernel.
  std::string subject;
  std::string baseline;
  double speedup = 1;  ///< The baseline's time over the subject's.
  std::array<double, 2> interval{};
  Verdict verdict = Verdict::ambiguous;
  /// The smallest relative change that this run could have seen.
  double resolution = 0;
  int rounds = 0;
  bool remeasured = false;
  /// Whether both sides are versions of one thing, so that `slower` is a regression.
  bool gates = false;
  std::vector<PhaseRatio> phases{};
};

struct CaseOutcome {
  std::string suite;
  std::string name;
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  std::vector<Result> results;  ///< kingpost's comes first.
  std::vector<Comparison> comparisons;
};

}  // namespace kingpost
