#include "harness/cases/python/task_oracle.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "base/view.h"
#include "harness/cases/python/task_bound.h"
#include "harness/inputs/generator.h"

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
  TaskOracle(const Workload& workload, const TaskReference& reference, std::uint64_t seed,
             Parallel& parallel)
      : workload_(workload),
        seed_(seed),
        file_(reference.file),
        follows_kernelbench_(reference.follows_kernelbench),
        parallel_(parallel),
        task_(reference.command, reference.limits) {
    task_.ask(opening_request(file_, seed));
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

  std::shared_ptr<const Expectation> expect(const std::vector<SourcePtr>& inputs, Math math,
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
    rule.mirrors = varied;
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
    if (!follows_kernelbench_ || varied) return;
    limit_to_tolerance(output, samples.native,
                       file_.tolerance.value_or(kernelbench_tolerance(output.type.dtype)));
  }

  ErrorSample get_sample(const WantedOutput& output) {
    ErrorSample sample(output.count());
    task_.get(sample.data(), std::ssize(sample) * int64_t{sizeof(float)});
    return sample;
  }

  const Workload& workload_;
  std::uint64_t seed_;
  const TaskFile& file_;
  bool follows_kernelbench_;
  Parallel& parallel_;
  TaskProcess task_;
  /// The root mean square of each output, for inputs as the task draws them.
  std::map<std::string, double> drawn_sizes_;
};

}  // namespace

std::unique_ptr<Oracle> make_task_oracle(const Workload& workload, const TaskReference& reference,
                                         std::uint64_t seed, Parallel& parallel) {
  return std::make_unique<TaskOracle>(workload, reference, seed, parallel);
}

}  // namespace kingpost
