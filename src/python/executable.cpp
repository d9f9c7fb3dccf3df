#include "python/executable.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/view.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "graph/running/run_list.h"
#include "python/interrupts.h"
#include "python/released_gil.h"
#include "python/torch.h"

namespace kingpost::python {
namespace {

Program compile_without_gil(const Context& context, const Graph& graph,
                            const CompileOptions& options) {
  const ReleasedGil released;
  InterruptWatch watch;
  return compile_with(context, graph, options, {}, watch.checkpoint());
}

std::vector<Executable::Port> input_ports(const GraphData& graph) {
  std::vector<Executable::Port> ports;
  for (const int id : graph.inputs) ports.push_back({graph.values[id].name, graph.values[id].type});
  return ports;
}

std::vector<Executable::Port> output_ports(const GraphData& graph) {
  std::vector<Executable::Port> ports;
  for (const auto& [name, id] : graph.outputs) ports.push_back({name, graph.values[id].type});
  return ports;
}

void check_port_type(const TensorType& got, const TensorType& wanted, Argument argument) {
  if (got == wanted) return;
  const std::string problem = fmt::format("is {} but must be {}", describe(got), describe(wanted));
  if (got.dtype != wanted.dtype) argument.type_error(problem);
  argument.value_error(problem);
}

bool is_tuple_or_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

/// The items, which no other thread can then change.
nb::object items_for(nb::handle sequence, std::size_t count, Argument argument) {
  if (!is_tuple_or_list(sequence)) {
    argument.type_error(fmt::format("must be a tuple or a list of {} arrays, not {}", count,
                                    describe_class(sequence)));
  }
  nb::object items = checked(PySequence_Tuple(sequence.ptr()));
  if (nb::len(items) != count) {
    argument.type_error(fmt::format("must number {}, not {}", count, nb::len(items)));
  }
  return items;
}

}  // namespace

Executable::Executable(std::string caller, const Context& context, const Graph& graph,
                       const CompileOptions& options)
    : caller_(std::move(caller)),
      context_(context),
      inputs_(input_ports(Access::data(graph))),
      outputs_(output_ports(Access::data(graph))),
      program_(compile_without_gil(context, graph, options)) {}

bool Executable::is_inexact() const { return Access::run_list(program_).plan().is_inexact(); }

bool Executable::is_tuned() const { return !Access::run_list(program_).plan().tuned_steps.empty(); }

std::vector<Array> Executable::borrow_inputs(nb::handle sequence) const {
  const nb::object items = items_for(sequence, inputs_.size(), {caller_, "the inputs"});
  std::vector<Array> arrays;
  arrays.reserve(inputs_.size());
  for (const Port& port : inputs_) {
    const Argument argument{caller_, port.name};
    arrays.push_back(borrow(PyTuple_GET_ITEM(items.ptr(), arrays.size()), argument));
    check_port_type(arrays.back().view.type, port.type, argument);
  }
  return arrays;
}

Array Executable::destination(nb::handle object, const Port& port) const {
  const Argument argument{caller_, port.name};
  Array array = borrow(object, argument);
  check_port_type(array.view.type, port.type, argument);
  if (!array.writable) argument.value_error("is read-only, or cannot be written in place");
  if (array.framework == Framework::torch) note_torch_write(object);
  array.result = nb::borrow(object);
  return array;
}

std::vector<Array> Executable::destinations(nb::handle out, std::span<const Array> inputs) const {
  std::vector<Array> arrays;
  arrays.reserve(outputs_.size());
  if (out.is_none()) {
    const Framework framework = inputs.empty() ? Framework::numpy : inputs.front().framework;
    for (const Port& port : outputs_) {
      arrays.push_back(new_array(framework, port.type, {caller_, port.name}));
    }
  } else if (outputs_.size() == 1 && !is_tuple_or_list(out)) {
    arrays.push_back(destination(out, outputs_.front()));
  } else {
    const nb::object items = items_for(out, outputs_.size(), {caller_, "out"});
    for (const Port& port : outputs_) {
      arrays.push_back(destination(PyTuple_GET_ITEM(items.ptr(), arrays.size()), port));
    }
  }
  return arrays;
}

void Executable::count_memory(int64_t bytes) {
  // A large buffer is padded to whole huge pages, of 2 MiB.
  bytes_ = checked_add(bytes_, checked_add(bytes, bytes < (256 << 10) ? 0 : 2 << 20));
}

// Program::run states which tensors it copies.
void Executable::count_buffers(std::span<const Array> inputs, std::span<const Array> outputs) {
  const auto count = [&](Port& port, const View& view, bool overlaps) {
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(view.data) % element_size(view.type.dtype) == 0;
    if (port.buffered || (aligned && !overlaps && is_dense(view.type.shape, view.strides))) return;
    port.buffered = true;
    count_memory(byte_size(port.type));
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) count(inputs_[i], inputs[i].view, false);
  if (std::ranges::none_of(outputs, [](const Array& each) { return each.owner.is_valid(); })) {
    return;
  }
  overlaps_.clear();
  for (const Array& input : inputs) overlaps_.add(input.view);
  for (const Array& output : outputs) overlaps_.add(output.view);
  overlaps_.find();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].owner.is_valid()) continue;  // It is new, and so dense and apart.
    count(outputs_[i], outputs[i].view, overlaps_.meets_earlier(inputs.size() + i));
  }
}

void Executable::run(std::span<const Array> inputs, std::span<const Array> outputs) {
  count_buffers(inputs, outputs);
  std::vector<ConstView> sources;
  sources.reserve(inputs.size());
  for (const Array& input : inputs) sources.push_back(input.view);
  std::vector<View> targets;
  targets.reserve(outputs.size());
  for (const Array& output : outputs) targets.push_back(output.view);
  const ReleasedGil released;
  InterruptWatch watch;
  Access::run(program_, sources, targets, watch.checkpoint());
}

void Executable::enqueue(const std::vector<std::uintptr_t>& inputs,
                         const std::vector<std::uintptr_t>& outputs, std::uintptr_t stream) {
  Backend& backend = *Access::backend(context_);
  const auto addresses = [&](const std::vector<std::uintptr_t>& given, std::size_t count) {
    if (given.size() != count) reject("{}: got {} addresses for {}", caller_, given.size(), count);
    std::vector<Address> all;
    for (const std::uintptr_t address : given) {
      if (address % backend.offset_alignment() != 0) reject("{}: a tensor is misaligned", caller_);
      all.push_back({std::bit_cast<void*>(address)});
    }
    return all;
  };
  const ReleasedGil released;
  const std::lock_guard turn(backend.turn());
  RunList& steps = Access::run_list(program_);
  steps.attach(addresses(inputs, inputs_.size()), addresses(outputs, outputs_.size()));
  steps.enqueue_on(std::bit_cast<void*>(stream));
}

nb::object to_result(std::span<const Array> outputs) {
  if (outputs.size() == 1) return outputs.front().result;
  nb::list all;
  for (const Array& output : outputs) all.append(output.result);
  return nb::tuple(all);
}

}  // namespace kingpost::python
