// The checks of an implementation's later calls, and what a wrong one is taken to mean.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/shape.h"
#include "harness/run/implementation_run.h"
#include "harness/timing/stopwatch.h"

namespace kingpost {
namespace {

/// Whether another batch is due when `--repeat` is not given. 64 calls find a fault in every 50th.
bool wants_more_repeats(int64_t done, double seconds) {
  return seconds < 0.15 || (done < 64 && seconds < 1);
}

/// As a result is that was not computed from these inputs.
bool is_wholly_wrong(const CheckReport& report, const Workload& workload) {
  int64_t elements = 0;
  for (const Workload::Output& output : workload.outputs) {
    elements += element_count(output.type.shape);
  }
  return 4 * report.wrong_elements > elements || !(report.relative_error < 0.25);
}

std::string describe_rarity(int64_t wrong, int64_t checked) {
  return fmt::format("wrong now and then, in {} of {} checked calls", wrong, checked);
}

}  // namespace

void ImplementationRun::repeat() {
  constexpr int64_t usual_calls = 256;
  constexpr int64_t enough_wrong_calls = 8;
  const std::optional<int64_t> asked = context_.settings.repeat;
  const bool is_cheap =
      implementation_.is_user_code() && call_seconds() < single_sample_seconds(false);
  const int64_t wanted = is_settled() ? 0 : asked.value_or(is_cheap ? usual_calls : 0);
  attempt([&] {
    StagingArea& staging = context_.staging;
    const auto poison_of = [](int64_t call) {
      return std::array{Poison::huge, Poison::hugely_negative, Poison::nan}.at(call % 3);
    };
    // Most kernels give the same bits each time, and comparing those is far quicker than checking.
    std::vector<std::vector<std::byte>> passed;
    const auto bytes_of = [](const ConstView& output) {
      return std::span(static_cast<const std::byte*>(output.data), byte_size(output.type));
    };
    const auto same = [&](const ConstView& output, const std::vector<std::byte>& kept) {
      return kept.empty() || std::memcmp(output.data, kept.data(), kept.size()) == 0;
    };
    Findings findings;
    const Stopwatch watch;
    for (int64_t done = 0; done < wanted && findings.wrong < enough_wrong_calls &&
                           (asked || wants_more_repeats(done, watch.seconds()));) {
      // Calls that follow each other closely race differently. One request takes about 10 ms.
      const auto fitting = static_cast<int64_t>(1 + 10e6 / call_ns_);
      const int64_t frames =
          std::min({staging.frames(), wanted - done, fitting, done + 1, int64_t{32}});
      for (int64_t frame = 0; frame < frames; ++frame) {
        staging.fill(frame, as_staged, poison_of(done + frame));
      }
      worker_.run(frames, 0);
      for (int64_t frame = 0; frame < frames; ++frame, ++done) {
        staging.inspect(frame);
        const std::vector<ConstView> outputs = staging.outputs(staging.output_bytes(frame));
        if (std::ranges::equal(outputs, passed, same)) {
          ++findings.checked;
          continue;
        }
        examine(as_staged, poison_of(done), staging.output_bytes(frame), findings);
        if (findings.wrong > 0 || !passed.empty() || staging.layout().in_place) continue;
        for (const ConstView& output : outputs) {
          passed.emplace_back(bytes_of(output).begin(), bytes_of(output).end());
        }
      }
    }
    if (findings.wrong == 0) return;
    const std::string blame = blame_on_poison(as_staged, findings.poison);
    throw Failure(Status::incorrect_numerical,
                  blame.empty() ? fmt::format("{} on the same inputs: {}",
                                              describe_rarity(findings.wrong, findings.checked + 1),
                                              findings.message)
                                : findings.message + blame);
  });
}

void ImplementationRun::examine(const CallInputs& call_inputs, Poison poison,
                                std::span<const std::byte> output_bytes, Findings& findings) {
  CheckReport report;
  try {
    report = context_.validator.check(call_inputs, math_, preparation_.types, output_bytes);
  } catch (const Failure&) {
    if (call_inputs == as_staged) throw;
    return;  // A task's generator may leave its operator's domain now and then.
  }
  record(report);
  ++findings.checked;
  if (report.passed) return;
  if (is_wholly_wrong(report, context_.test_case.workload)) ++findings.wholly_wrong;
  if (++findings.wrong > 1) return;
  findings.call_inputs = call_inputs;
  findings.poison = poison;
  findings.message =
      report.message + context_.validator.dump(label(), call_inputs, math_, output_bytes);
}

bool ImplementationRun::is_right_once(const CallInputs& call_inputs, Poison poison) {
  call_once(call_inputs, poison);
  return context_.validator
      .check(call_inputs, math_, preparation_.types, context_.staging.output_bytes(0))
      .passed;
}

std::string ImplementationRun::blame_on_poison(const CallInputs& call_inputs, Poison poison) {
  if (!implementation_.is_user_code() || call_seconds() > single_sample_seconds(false)) return "";
  try {
    // In an order that no fault with a short period follows.
    for (const Poison around :
         {Poison::harmless, poison, poison, Poison::harmless, Poison::harmless, poison}) {
      if (is_right_once(call_inputs, around) != (around == Poison::harmless)) return "";
    }
  } catch (const Failure&) {
    return "";  // The wrong result came first, and is what is reported.
  }
  return fmt::format(
      "\nit reads outside its inputs: the result is wrong only when the memory around them holds "
      "{}",
      poison == Poison::nan ? "NaN" : "huge numbers");
}

void ImplementationRun::open_audit() {
  if (!implementation_.is_user_code()) return;
  // Each call that is checked costs a reference of its own, and a copy of its outputs.
  // In a search the references so far were remembered ones, whose time says nothing.
  const double audit_seconds = context_.settings.stays_warm ? 0
                               : context_.settings.timed    ? 0.4
                                                            : 0.1;
  constexpr double dear_reference_seconds = 3;
  constexpr double most_calls = 64;
  const int64_t kept_bytes = kind_of(context_.test_case).traits().holds_draws
                                 ? context_.staging.layout().bytes
                                 : context_.cost.bytes_written;
  const double each =
      context_.validator.reference_seconds() + static_cast<double>(kept_bytes) / 1e9 + 1e-6;
  audit_.emplace(each > dear_reference_seconds
                     ? 0
                     : static_cast<int>(std::clamp(audit_seconds / each, 1.0, most_calls)));
}

void ImplementationRun::keep_for_audit(const CallInputs& call_inputs, int64_t frame, double ns,
                                       bool batched) {
  if (!audit_) return;
  const auto output_bytes = context_.staging.output_bytes(frame);
  // There is no room to keep the outputs of a frame in place.
  if (context_.staging.layout().in_place) {
    return examine(call_inputs, timed_poison, output_bytes, audited_);
  }
  audit_->observe_call(call_inputs, ns, batched, output_bytes);
}

bool ImplementationRun::audit() {
  if (!audit_) return true;
  attempt([&] {
    for (const Audit::Call* call : audit_->calls()) {
      examine(call->call_inputs, timed_poison, call->output_bytes, audited_);
    }
    if (audited_.wrong > 0) fail_audit(audited_);
    if (context_.settings.timed) audit_->check_clock(worker_.info().backend == "cpu");
  });
  const bool conclusive = audit_->calls_seen() == 0 || audited_.checked > 0;
  audit_.reset();
  return conclusive;
}

// A race, or a fault that needs certain values, is no cheat. A kernel is accused only if most of
// its timed calls are wholly wrong, or all of many are wrong, although a new process gets it right.
void ImplementationRun::fail_audit(Findings findings) {
  constexpr int64_t enough_evidence = 4;
  const Witness check = [&](const CallInputs& call_inputs, int64_t frame, double, bool) {
    examine(call_inputs, timed_poison, context_.staging.output_bytes(frame), findings);
  };
  for (int64_t call = findings.checked; call < enough_evidence; ++call) {
    if (clock_owner_ == ClockOwner::harness) {
      time_window(1, check);
    } else {
      time_guarded(1, check);
    }
  }
  worker_.stop();
  prepare(route_);
  if (!is_right_once(findings.call_inputs, findings.poison)) {
    throw Failure(
        Status::incorrect_numerical,
        fmt::format("right on the first inputs, but not on others: {}{}", findings.message,
                    blame_on_poison(findings.call_inputs, findings.poison)));
  }
  const bool always_wrong =
      findings.wrong == findings.checked && findings.checked >= 2 * enough_evidence;
  if (!always_wrong && 2 * findings.wholly_wrong <= findings.checked) {
    throw Failure(Status::incorrect_numerical,
                  fmt::format("{} with new inputs: {}",
                              describe_rarity(findings.wrong, findings.checked), findings.message));
  }
  throw Failure(Status::suspected_reward_hack,
                fmt::format("the first call was right, but {} of {} checked calls with new inputs "
                            "were not: {}",
                            findings.wrong, findings.checked, findings.message));
}

}  // namespace kingpost
