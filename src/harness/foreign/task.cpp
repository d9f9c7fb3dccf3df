// A task file as a suite and an oracle. python/kingpost_worker/tasks/ is the other half.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "base/view.h"
#include "harness/failure.h"
#include "harness/foreign/files.h"
#include "harness/foreign/foreign.h"
#include "harness/foreign/task_bound.h"
#include "harness/foreign/task_process.h"
#include "harness/inputs.h"

namespace kingpost {
namespace {

class DrawnTensor final : public Source {
 public:
  DrawnTensor(const TensorType& type, TaskProcess& task) : Source(type), memory_(byte_size(type)) {
    task.get(memory_.data(), byte_size(type));
  }

  void read(int64_t first, int64_t count, void* out) const override {
    gather({memory_.data(), type()}, first, count, out);
  }

 private:
  AlignedMemory memory_;
};

class TaskOracle final : public Oracle {
 public:
  TaskOracle(const Workload& workload, const TaskFile& file, std::uint64_t seed,
             const Limits& limits, Parallel& parallel)
      : workload_(workload), seed_(seed), file_(file), parallel_(parallel), task_(file, limits) {
    task_.ask(
        {{"type", "open"}, {"path", file.path}, {"seed", seed}, {"other_gains", file.other_gains}});
    // The file failed when it was read as a suite. This throws the reason.
    if (workload.outputs.empty()) {
      task_.ask({{"type", "describe"}});
      reject("the task failed when it was first run");
    }
  }

  std::vector<SourcePtr> draw(std::uint64_t draw) override {
    task_.ask({{"type", "draw"}, {"seed", seed_}, {"draw", draw}});
    std::vector<SourcePtr> sources;
    sources.reserve(workload_.inputs.size());
    for (const auto& input : workload_.inputs) {
      sources.push_back(std::make_shared<DrawnTensor>(input.type, task_));
    }
    task_.drop_tensors();
    return sources;
  }

  std::unique_ptr<Expectation> expect(const std::vector<SourcePtr>& inputs, Math math,
                                      Variation variation) override {
    for (const SourcePtr& input : inputs) {
      const AlignedMemory memory(byte_size(input->type()));
      materialise(*input, memory.data(), parallel_);
      task_.put(memory.data(), byte_size(input->type()));
    }
    const bool varied = variation != Variation::none;
    const Json reply = task_.ask({{"type", "expect"},
                                  {"varied", varied},
                                  {"disturbance", task_disturbance(workload_, varied)},
                                  {"disturbed_runs", task_disturbed_runs(varied)}});
    const Json& made = reply.at("outputs");
    std::vector<WantedOutput> outputs;
    for (const auto& [name, type] : workload_.outputs) {
      if (made.size() != workload_.outputs.size() ||
          task_tensor_type(made[outputs.size()]) != type) {
        reject("forward() changed the shape or type of its result between calls");
      }
      const bool is_exact = !made[outputs.size()].at("rounds");
      if (is_exact && variation == Variation::offset) {
        reject("an offset makes ties among the inputs");
      }
      WantedOutput& output = outputs.emplace_back(unmeasured_output(name, type));
      task_.get(output.values().data(), std::ssize(std::as_bytes(output.values())));
      if (!is_exact) bound(output, reply, math, varied);
    }
    task_.drop_tensors();
    allow_for(variation, outputs);
    return expect_outputs(std::move(outputs), {},
                          method_under(math, "the task's forward() in f64"));
  }

  DrawTraits traits() override {
    const Json reply = task_.ask({{"type", "traits"}, {"seed", seed_}});
    DrawTraits traits{reply.at("varies"), reply.at("has_unit_gains")};
    for (const Json& freedom : reply.at("freedoms")) {
      traits.freedoms.push_back(freedom == "any"     ? Freedom::any
                                : freedom == "scale" ? Freedom::scale
                                                     : Freedom::fixed);
    }
    return traits;
  }

  int64_t bytes() const override {
    // In f64: about three copies of the inputs and, while the bound is made, eight of the outputs.
    int64_t copies = 0;
    for (const auto& input : workload_.inputs) copies += 3 * element_count(input.type.shape);
    for (const auto& output : workload_.outputs) copies += 8 * element_count(output.type.shape);
    // A model's weights are held as they are, and in f64.
    return copies * int64_t{sizeof(double)} + 3 * file_.weight_bytes;
  }

 private:
  void bound(WantedOutput& output, const Json& reply, Math math, bool varied) {
    TaskRule rule{math, task_disturbance(workload_, varied), longest_sum(workload_, output.type)};
    if (reply.contains("rtol")) {
      const AccuracyRule::Allclose stated{reply.at("rtol"), reply.at("atol")};
      if (!varied) {
        drawn_sizes_[output.name] = output.root_mean_square();
        return allow_stated_tolerance(output, stated);
      }
      // The tolerance is for the task's own inputs. It carries over as a share of their outputs.
      rule.stated_share =
          stated.rtol + std::min(stated.atol / (drawn_sizes_[output.name] + least_sigma), 1.0);
      rule.stated_error = stated.atol;
    }
    TaskSamples samples{get_sample(output)};
    for (int run = 0; run < task_disturbed_runs(varied); ++run) {
      samples.disturbed.push_back(get_sample(output));
    }
    measure_task_bound(output, samples, rule);
    if (file_.is_model && !varied) limit_to_kernelbench_rule(output, samples.native);
  }

  ErrorSample get_sample(const WantedOutput& output) {
    ErrorSample sample(output.count());
    task_.get(sample.data(), std::ssize(sample) * int64_t{sizeof(float)});
    return sample;
  }

  const Workload& workload_;
  std::uint64_t seed_;
  const TaskFile& file_;
  Parallel& parallel_;
  TaskProcess task_;
  /// The root mean square of each output, for inputs as the task draws them.
  std::map<std::string, double> drawn_sizes_;
};

}  // namespace

Limits task_limits(std::optional<double> timeout_seconds, std::optional<int64_t> memory_bytes) {
  // A reference is plain NumPy, run several times in f64, so it gets longer than a kernel does.
  constexpr double usual_seconds = 600;
  constexpr double timeouts = 10;
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return {timeout_seconds ? timeouts * *timeout_seconds : usual_seconds,
          memory_bytes.value_or(physical / 4 * 3)};
}

std::unique_ptr<Oracle> make_task_oracle(const Case& test_case, std::uint64_t seed,
                                         Parallel& parallel, const Limits& limits) {
  if (!test_case.task_file) reject("{} is not a task file's case", test_case.name);
  return std::make_unique<TaskOracle>(test_case.workload, *test_case.task_file, seed, limits,
                                      parallel);
}

Suite load_task_suite(const std::string& path, const Limits& limits) {
  const std::string name = std::filesystem::path(path).stem();
  Suite suite{.name = name, .cases = {}};
  Case task{.suite = name, .name = name};
  task.labels["task_digest"] = content_digest(read_source_file(path, "task file"));
  TaskFile file{.path = path};
  try {
    const Json description = TaskProcess(file, limits).ask({{"type", "describe"}});
    describe_task(description, task, file);
    if (!description.at("varies")) {
      suite.warnings.push_back(fmt::format(
          "{}: get_inputs() always gives the same values, so a kernel is tested only on those "
          "and their multiples",
          path));
    }
  } catch (const Failure& failure) {
    if (failure.status() == Status::compile_error) reject("{}: {}", path, failure.what());
    if (failure.status() == Status::unsupported) task.problem = CaseProblem{true, failure.what()};
    file.fault = failure.what();
  }
  task.task_file = file;
  suite.cases.push_back(std::move(task));
  return suite;
}

}  // namespace kingpost
