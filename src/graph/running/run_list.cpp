#include "graph/running/run_list.h"

#include <cstring>
#include <thread>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/view.h"

namespace kingpost {
namespace {

class Zeros final : public Source {
 public:
  using Source::Source;
  void read(int64_t /*first*/, int64_t count, void* out) const override {
    std::memset(out, 0, count * element_size(type().dtype));
  }
};

/// Lets the upload of a large tensor be stopped. Only the thread that made it meets the checkpoint.
class StoppableSource final : public Source {
 public:
  StoppableSource(const Source& inner, const Checkpoint& checkpoint)
      : Source(inner.type()), inner_(inner), checkpoint_(checkpoint) {}

  void read(int64_t first, int64_t count, void* out) const override {
    if (checkpoint_ && std::this_thread::get_id() == owner_) checkpoint_();
    inner_.read(first, count, out);
  }

 private:
  const Source& inner_;
  const Checkpoint& checkpoint_;
  std::thread::id owner_ = std::this_thread::get_id();
};

void check_argument(const std::string& name, const TensorType& type, const ConstView& view) {
  if (view.type != type) {
    reject("{} is {} but the graph declares {}", name, to_string(view.type), to_string(type));
  }
  check_view(view, name);
}

void check_writable(const std::string& name, const View& view) {
  for (int axis = 0; axis < view.strides.rank(); ++axis) {
    if (view.strides[axis] == 0 && view.type.shape[axis] > 1 && byte_size(view.type) != 0) {
      reject("{} has stride 0 on axis {}, so its elements would overwrite each other", name, axis);
    }
  }
}

}  // namespace

RunList::RunList(std::shared_ptr<Backend> backend, Plan plan, const RunList* lender,
                 const Checkpoint& checkpoint)
    : backend_(std::move(backend)), plan_(std::move(plan)) {
  const std::vector<Address> addresses = allocate(lender, checkpoint);
  const auto address_of = [&](Binding binding) {
    return binding.storage < 0 ? Address{} : addresses[binding.storage] + binding.offset;
  };
  overlaps_.reserve(plan_.schedule.inputs.size() + plan_.schedule.outputs.size());
  for (const Step& step : plan_.schedule.steps) {
    Arguments& arguments = arguments_.emplace_back();
    std::ranges::transform(step.reads, std::back_inserter(arguments.operands), address_of);
    std::ranges::transform(step.writes, std::back_inserter(arguments.outputs), address_of);
  }
  for (Arguments& each : arguments_) {
    each.launch = {each.operands, each.outputs, scratch_->address()};
  }
  for (const int storage : plan_.schedule.inputs) inputs_.push_back(make_port(storage, "input"));
  for (const int storage : plan_.schedule.outputs) outputs_.push_back(make_port(storage, "output"));

  for (const std::unique_ptr<Kernel>& kernel : plan_.kernels) {
    if (checkpoint) checkpoint();
    kernel->load();
  }
}

std::vector<Address> RunList::allocate(const RunList* lender, const Checkpoint& checkpoint) {
  const auto upload = [&](const Source& source) {
    return backend_->upload(StoppableSource(source, checkpoint));
  };
  std::vector<Address> addresses(plan_.schedule.storages.size());
  const auto borrows = [&](int64_t Plan::*bytes) {
    return lender != nullptr && lender->plan_.*bytes >= plan_.*bytes;
  };
  scratch_ = borrows(&Plan::scratch_bytes) ? lender->scratch_
                                           : backend_->workspace("scratch", plan_.scratch_bytes);
  arena_ = borrows(&Plan::arena_bytes) ? lender->arena_
                                       : backend_->workspace("arena", plan_.arena_bytes);
  const Address arena = arena_->address();
  for (const Temporary& temporary : plan_.temporaries) {
    addresses[temporary.storage] = arena + temporary.offset;
  }
  for (const int storage : plan_.plain_constants) {
    const SourcePtr& source = plan_.schedule.storages[storage].constant;
    buffers_.push_back(backend_->constants().get(source, "plain", [&] { return upload(*source); }));
    addresses[storage] = buffers_.back()->address();
  }
  for (int storage = 0; storage < std::ssize(addresses); ++storage) {
    const GraphData::ValueInfo& info = plan_.schedule.storages[storage];
    if (!info.is_state) continue;
    states_[storage] = lender != nullptr ? lender->states_.at(storage) : upload(Zeros(info.type));
    addresses[storage] = states_[storage]->address();
  }
  return addresses;
}

RunList::Port RunList::make_port(int storage, std::string_view kind) {
  const GraphData::ValueInfo& info = plan_.schedule.storages[storage];
  Port port{fmt::format("run: {} {}", kind, info.name), info.type};
  for (std::size_t index = 0; index < arguments_.size(); ++index) {
    const Step& step = plan_.schedule.steps[index];
    for (int i = 0; i < std::ssize(step.reads); ++i) {
      if (step.reads[i].storage != storage) continue;
      port.uses.emplace_back(&arguments_[index].operands[i], step.reads[i].offset);
      if (!plan_.kernels[index]->reads_unaligned(i)) port.needs_alignment = true;
    }
    for (int i = 0; i < std::ssize(step.writes); ++i) {
      if (step.writes[i].storage != storage) continue;
      port.uses.emplace_back(&arguments_[index].outputs[i], step.writes[i].offset);
      port.needs_alignment = true;
    }
  }
  return port;
}

void RunList::bind(Port& port, const ConstView& view, bool must_stage) {
  const auto misalignment =
      reinterpret_cast<std::uintptr_t>(view.data) & (element_size(view.type.dtype) - 1);
  port.staged = must_stage || (misalignment != 0 && port.needs_alignment) ||
                !is_dense(view.type.shape, view.strides) || !backend_->uses_host_memory();
  if (port.staged && !port.staging) {
    port.staging =
        backend_->workspace(fmt::format("port {}", staged_ports_++), byte_size(port.type));
  }
  point(port, port.staged ? port.staging->address() : Address{const_cast<void*>(view.data)});
}

void RunList::attach(std::span<const Address> inputs, std::span<const Address> outputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) point(inputs_.at(i), inputs[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i) point(outputs_.at(i), outputs[i]);
}

void RunList::point(Port& port, Address address) {
  for (const auto& [use, offset] : port.uses) {
    // Writing the same again would take the line out of the other threads' caches.
    if (use->handle == address.handle && use->offset == address.offset + offset) continue;
    *use = address + offset;
    recording_.reset();
  }
}

void RunList::stage(std::span<const ConstView> inputs, std::span<const View> outputs) {
  if (inputs.size() != inputs_.size() || outputs.size() != outputs_.size()) {
    reject("run: got {} inputs and {} outputs but the graph has {} and {}", inputs.size(),
           outputs.size(), inputs_.size(), outputs_.size());
  }
  overlaps_.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_argument(inputs_[i].name, inputs_[i].type, inputs[i]);
    overlaps_.add(inputs[i]);
    bind(inputs_[i], inputs[i], false);
    if (inputs_[i].staged) backend_->write(inputs[i], inputs_[i].staging->address());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_argument(outputs_[i].name, outputs_[i].type, outputs[i]);
    check_writable(outputs_[i].name, outputs[i]);
    overlaps_.add(outputs[i]);
  }
  overlaps_.find();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    bind(outputs_[i], outputs[i], overlaps_.meets_earlier(inputs.size() + i));
  }
}

void RunList::enqueue_kernels(const Checkpoint& checkpoint) {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (i > 0 && checkpoint) checkpoint();
    plan_.kernels[i]->enqueue(arguments_[i].launch);
  }
}

void RunList::run_logged(StepLog& log, const Checkpoint& checkpoint) {
  while (facts_.size() < arguments_.size()) facts_.push_back(facts_of(plan_, facts_.size()));
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (i > 0 && checkpoint) checkpoint();
    const std::function<void()> step = [this, i] {
      plan_.kernels[i]->enqueue(arguments_[i].launch);
    };
    log.run(facts_[i], [this, &step] { return backend_->time(step); });
  }
}

void RunList::enqueue(const Checkpoint& checkpoint) {
  if (StepLog* log = StepLog::current()) return run_logged(*log, checkpoint);
  if (!recording_) recording_ = backend_->record([this] { enqueue_kernels({}); });
  if (recording_) return recording_->enqueue();
  // A device's queue takes all the work at once, and must not be left with part of it.
  if (!backend_->uses_host_memory()) return enqueue_kernels({});
  enqueue_kernels(checkpoint);
}

void RunList::enqueue_on(void* queue) {
  backend_->enqueue_on(queue, [this] {
    StepLog* log = StepLog::current();
    log != nullptr ? run_logged(*log, {}) : enqueue_kernels({});
  });
}

void RunList::collect(std::span<const View> outputs) {
  backend_->wait();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs_[i].staged) backend_->read(outputs_[i].staging->address(), outputs[i]);
  }
}

}  // namespace kingpost
