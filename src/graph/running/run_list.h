#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/overlaps.h"
#include "graph/plan.h"
#include "graph/running/checkpoint.h"
#include "graph/running/step_log.h"

namespace kingpost {

/// A plan with its memory allocated and its constants loaded.
class RunList {
 public:
  /// With a `lender`, which is the same graph at another length, it shares that one's state, and
  /// its temporaries and scratch where they are large enough.
  RunList(std::shared_ptr<Backend> backend, Plan plan, const RunList* lender = nullptr,
          const Checkpoint& checkpoint = {});

  /// The three parts of a run, for a caller that holds the back end's turn. After `stage`, the same
  /// inputs can be run any number of times without leaving the device.
  void stage(std::span<const ConstView> inputs, std::span<const View> outputs);
  void enqueue(const Checkpoint& checkpoint = {});
  void collect(std::span<const View> outputs);
  /// In place of `stage` and `collect`, for dense tensors that are in the back end's memory
  /// already.
  void attach(std::span<const Address> inputs, std::span<const Address> outputs);
  /// In place of `enqueue`. Nothing is recorded, since such a caller's addresses keep changing.
  void enqueue_on(void* queue);

  const Plan& plan() const { return plan_; }

 private:
  /// A tensor that the caller supplies.
  struct Port {
    std::string name;
    TensorType type;
    /// Each with its distance from the start of the tensor.
    std::vector<std::pair<Address*, int64_t>> uses{};
    std::shared_ptr<const Buffer> staging{};
    bool staged = false;
    bool needs_alignment = false;
  };

  struct Arguments {
    std::vector<Address> operands;
    std::vector<Address> outputs;
    Launch launch;
  };

  std::vector<Address> allocate(const RunList* lender, const Checkpoint& checkpoint);
  void enqueue_kernels(const Checkpoint& checkpoint);
  void run_logged(StepLog& log, const Checkpoint& checkpoint);
  Port make_port(int storage, std::string_view kind);
  void point(Port& port, Address address);
  void bind(Port& port, const ConstView& view, bool must_stage);

  std::shared_ptr<Backend> backend_;  // First, so that it outlives the kernels and buffers.
  Plan plan_;
  std::vector<std::shared_ptr<const Buffer>> buffers_;
  std::shared_ptr<const Buffer> scratch_, arena_;
  std::map<int, std::shared_ptr<const Buffer>> states_;
  std::vector<Arguments> arguments_;
  Overlaps overlaps_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  int staged_ports_ = 0;
  std::unique_ptr<Recording> recording_;
  std::vector<StepFactsPtr> facts_;  ///< Empty until a run is logged.
};

/// `compile`, with a say in the choice of kernels for the declared sizes.
Program compile_with(const Context& context, const Graph& graph, const CompileOptions& options,
                     const KernelChoice& choose, const Checkpoint& checkpoint = {});

}  // namespace kingpost
