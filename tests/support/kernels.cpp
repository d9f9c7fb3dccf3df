#include "support/kernels.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "base/shape.h"
#include "graph/access.h"
#include "graph/choice.h"
#include "graph/graph_data.h"
#include "graph/running/run_list.h"
#include "runtime/backend.h"
#include "runtime/thread_pool.h"
#include "support/allocations.h"

namespace kingpost::testing {
namespace {

/// A tensor between two bands of bytes that are NaN in every floating type. Reading them spoils
/// a result, and writing them shows.
class BandedTensor {
 public:
  explicit BandedTensor(const TensorType& type)
      : type_(type), bytes_(byte_size(type) + 2 * band, '\xff') {}

  View view() { return {bytes_.data() + band, type_}; }
  bool operator==(const BandedTensor&) const = default;
  bool bands_intact() const {
    const std::string fresh(band, '\xff');
    return bytes_.starts_with(fresh) && bytes_.ends_with(fresh);
  }

 private:
  static constexpr int64_t band = 1024;
  TensorType type_;
  std::string bytes_;
};

/// The value of an environment variable, or `usual`.
std::string setting_or(const char* name, const char* usual) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : usual;
}

std::string tested_backend() { return setting_or("KINGPOST_TEST_BACKEND", "cpu"); }

/// Whether a trial is too much for a processor that stands in for a GPU. Moving an element counts
/// as 16 flops.
bool is_too_large(const Trial& trial, const Context& context) {
  if (!Access::backend(context)->info().software) return false;
  const GraphData& graph = Access::data(trial.graph());
  int64_t work = 0;
  for (const GraphData::Node& node : graph.nodes) work += node.op->flops();
  for (const GraphData::ValueInfo& value : graph.values) {
    work += 16 * element_count(value.type.shape);
  }
  return work > std::stod(setting_or("KINGPOST_TEST_WORK", extensive() ? "2e8" : "4e6"));
}

std::string context_text(const Context& context, const CompileOptions& options) {
  return fmt::format("{}, {} threads, {}{}", context.isa(), context.threads(),
                     options.fuse ? "fused" : "unfused",
                     options.without.empty() ? "" : " without " + options.without.front());
}

class TrialRunner {
 public:
  explicit TrialRunner(const Trial& trial) : trial_(trial) {
    for (const SourcePtr& source : trial.sources()) {
      const View view = originals_.emplace_back(source->type()).view();
      source->read(0, element_count(view.type.shape), view.data);
    }
  }

  /// Each step takes its candidate of that rank, or its last. The views last until the next run.
  std::vector<ConstView> run(const Context& context, const CompileOptions& options,
                             std::size_t rank = 0) {
    Program program = compile_ranked(context, options, rank);
    return run(program, context, options);
  }

  std::vector<ConstView> run(Program& program, const Context& context,
                             const CompileOptions& options) {
    std::vector<BandedTensor> inputs = originals_;
    outputs_.clear();
    for (const TensorType& type : trial_.output_types()) outputs_.emplace_back(type);
    const std::vector<View> in = views_of(inputs);
    const std::vector<View> out = views_of(outputs_);
    const std::vector<ConstView> read_only(in.begin(), in.end());
    const int64_t before = allocations_so_far();
    program.run(read_only, out);
    const int64_t allocations = allocations_so_far() - before;

    const auto where = [&] {
      return context_text(context, options) + kernels_ + "\n" + trial_.describe();
    };
    // Another device's first run makes its staging buffers, and its driver allocates at will.
    if (Access::backend(context)->uses_host_memory()) {
      EXPECT_EQ(allocations, 0) << "the run allocated: " << where();
    }
    EXPECT_TRUE(inputs == originals_) << "an input was changed: " << where();
    for (const BandedTensor& output : outputs_) {
      EXPECT_TRUE(output.bands_intact()) << "written outside an output: " << where();
    }
    return {out.begin(), out.end()};
  }

  /// Stops at the first wrong result, as the rest would mostly repeat it.
  bool expect_right(const Expectation& wanted, const std::vector<Context>& contexts,
                    const CompileOptions& options) {
    for (const Context& context : contexts) {
      // The runners-up differ little with the number of threads, and some are slow.
      const bool all_ranks = context.threads() == 2 || tested_backend() != "cpu" || extensive();
      for (std::size_t rank = 0; rank == 0 || (all_ranks && rank < most_candidates_); ++rank) {
        const std::string fault = fault_of(wanted, context, options, rank);
        if (fault.empty()) continue;
        ADD_FAILURE() << context_text(context, options) << kernels_ << ": " << fault << "\n"
                      << trial_.describe();
        return false;
      }
    }
    return true;
  }

  /// Runs what the tuner might choose: every knob at a drawn value and, under `Math::fast`, an
  /// inexact kernel wherever there is one. A second run must give the same bits.
  bool expect_right_if_tuned(const Expectation& exact, const Context& context, Math math,
                             Draws& draws) {
    // An inexact method is allowed to spread a NaN or an infinity.
    if (!exact.finite()) math = Math::exact;
    const CompileOptions options{.math = math};
    Backend& backend = *Access::backend(context);
    const Plan plan = make_plan(Access::data(trial_.graph()), backend, options, prefer_inexact);
    if (math == Math::fast && !plan.is_inexact()) return true;
    backend.tuning() = std::make_shared<Tuning>(draw_choices(plan, draws), "drawn choices");
    Program program = compile(context, trial_.graph(), options);
    backend.tuning().reset();

    run(program, context, options);
    const std::vector<BandedTensor> first = outputs_;
    const std::vector<ConstView> outputs = run(program, context, options);
    ThreadPool caller(1);
    std::string fault = math == Math::fast
                            ? trial_.expectation({}, math)->check(outputs, caller).message
                            : exact.check(outputs, caller).message;
    if (outputs_ != first) fault += " A second run gave other bits.";
    EXPECT_EQ(fault, "") << context_text(context, options) << kernels_ << "\n"
                         << program.explain() << trial_.describe();
    return fault.empty();
  }

 private:
  static const Candidate& prefer_inexact(std::span<const Candidate> candidates) {
    const auto found = std::ranges::find_if(
        candidates, [](const Candidate& each) { return each.plan()->is_inexact(); });
    return found != candidates.end() ? *found : candidates.front();
  }

  Choices draw_choices(const Plan& plan, Draws& draws) {
    Choices choices;
    kernels_.clear();
    for (std::size_t step = 0; step < plan.kernels.size(); ++step) {
      Choice choice{std::string(plan.kernel_names[step])};
      for (const Knob& knob : plan.kernels[step]->knobs()) {
        choice.knobs[knob.name] = knob.choices[draws.between(0, std::ssize(knob.choices) - 1)];
      }
      kernels_ += fmt::format(", {} with {}", choice.kernel, knobs_text(choice.knobs));
      choices[describe_problem(plan.schedule.steps[step].task)] = choice;
    }
    return choices;
  }

  Program compile_ranked(const Context& context, const CompileOptions& options, std::size_t rank) {
    most_candidates_ = 0;
    kernels_.clear();
    const auto choose = [&](std::span<const Candidate> candidates) -> const Candidate& {
      most_candidates_ = std::max(most_candidates_, candidates.size());
      const Candidate& chosen = candidates[std::min(rank, candidates.size() - 1)];
      kernels_ += fmt::format(", {}", chosen.name);
      return chosen;
    };
    return compile_with(context, trial_.graph(), options, choose);
  }

  std::string fault_of(const Expectation& wanted, const Context& context,
                       const CompileOptions& options, std::size_t rank) {
    try {
      ThreadPool caller(1);
      return wanted.check(run(context, options, rank), caller).message;
    } catch (const Error& error) {
      return error.what();
    }
  }

  static std::vector<View> views_of(std::vector<BandedTensor>& tensors) {
    std::vector<View> views;
    views.reserve(tensors.size());
    for (BandedTensor& tensor : tensors) views.push_back(tensor.view());
    return views;
  }

  const Trial& trial_;
  std::vector<BandedTensor> originals_;
  std::vector<BandedTensor> outputs_;
  // Of the last program.
  std::size_t most_candidates_ = 0;
  std::string kernels_;
};

}  // namespace

std::vector<std::string> tested_isas() { return available_isas(); }

Context tested_context() {
  return Context(
      {.backend = tested_backend(), .device = std::stoi(setting_or("KINGPOST_TEST_DEVICE", "0"))});
}

std::vector<Context> tested_contexts() {
  if (tested_backend() != "cpu") {
    static const Context device = tested_context();  // Opening a device is slow.
    return {device};
  }
  std::vector<Context> contexts;
  for (const std::string& isa : tested_isas()) {
    for (const int threads : {1, 2, 5}) {
      contexts.emplace_back(ContextOptions{.isa = isa, .threads = threads});
    }
  }
  return contexts;
}

std::vector<Floats> run_trial(const Context& context, const Trial& trial,
                              const CompileOptions& options) {
  TrialRunner runner(trial);
  std::vector<Floats> outputs;
  for (const ConstView& view : runner.run(context, options)) {
    outputs.push_back(decode(view.data, view.type));
  }
  return outputs;
}

void expect_right(const Trial& trial, const std::vector<Context>& contexts,
                  const CompileOptions& options) {
  if (is_too_large(trial, contexts.front())) GTEST_SKIP() << "too large for a software device";
  TrialRunner(trial).expect_right(*trial.expectation(), contexts, options);
}

void expect_within(const Trial& trial, double limit) {
  std::vector<Context> contexts = tested_contexts();
  if (tested_backend() == "cpu") {
    std::erase_if(contexts, [](const Context& context) { return context.threads() != 2; });
  }
  TrialRunner(trial).expect_right(*trial.expectation({.relative_l2 = limit}), contexts, {});
}

bool tests_in_software() { return Access::backend(tested_contexts().front())->info().software; }

void expect_elements(const Trial& trial, const Floats& wanted, float tolerance) {
  const std::vector<Context> contexts = tested_contexts();
  expect_right(trial, contexts);
  if (is_too_large(trial, contexts.front())) return;
  for (const Context& context : contexts) {
    const Floats got = run_trial(context, trial).at(0);
    ASSERT_EQ(got.size(), wanted.size());
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      ASSERT_NEAR(got[i], wanted[i], tolerance)
          << "element " << i << ", " << context_text(context, {}) << "\n"
          << trial.describe();
    }
  }
}

void expect_right_on_draws(int count, void (*build)(Trial&, Draws&)) {
  const std::vector<Context> contexts = tested_contexts();
#if defined(__SANITIZE_ADDRESS__)
  count = (count + 2) / 3;  // Each takes over ten times as long.
#endif
  const int percent =
      std::stoi(setting_or("KINGPOST_TEST_PERCENT", tests_in_software() ? "20" : "100"));
  count = static_cast<int>(ceil_div(count * percent * (extensive() ? 20 : 1), 100));
  // Far more threads than cores, and than most of the trials have work for.
  const bool crowds = tested_backend() == "cpu";
  const Context crowd = crowds ? Context({.threads = 64}) : contexts.front();
  const std::vector<std::string> passes = pass_names();
  constexpr int most_reports = 3;
  int failures = 0;
  int done = 0;
  for (int seed = 0; done < count && seed < 20 * count && failures < most_reports; ++seed) {
    SCOPED_TRACE(fmt::format("draw {}", seed));
    Trial trial(seed);
    Draws draws(seed);
    build(trial, draws);
    if (is_too_large(trial, contexts.front())) continue;
    ++done;
    const std::unique_ptr<Expectation> wanted = trial.expectation();
    TrialRunner runner(trial);
    const bool fusable = Access::data(trial.graph()).nodes.size() > 1;
    const Context& one = crowds && seed % 5 == 4 ? crowd : contexts[seed / 2 % contexts.size()];
    const Math math = seed % 2 == 0 ? Math::fast : Math::exact;
    const CompileOptions lacking{.without = {passes[seed % passes.size()]}};
    const bool right = (!fusable || runner.expect_right(*wanted, contexts, {.fuse = false})) &&
                       (!fusable || runner.expect_right(*wanted, {one}, lacking)) &&
                       runner.expect_right(*wanted, contexts, {}) &&
                       runner.expect_right_if_tuned(*wanted, one, math, draws);
    failures += right ? 0 : 1;
  }
  if (done == 0) GTEST_SKIP() << "every draw is too large for a software device";
}

}  // namespace kingpost::testing
