// The primitives that work along one axis: scans, sorting, gathers and scatters.
#include <array>

#include "backends/generic/passes.h"

namespace kingpost::generic {
namespace {

constexpr int64_t scan_run = 64;
/// A search in a run of one element is one comparison, so the first merge can join many.
constexpr int64_t first_ways = 32;
constexpr int64_t later_ways = 8;

Location input_location(const Task& task, int input) {
  return {Location::Kind::operand, task.calls.front().inputs[input]};
}

Location output_location(int output) { return {Location::Kind::output, output}; }

/// Where there are several runs, it first finds their totals, and scans those in the same way.
void add_scan(PassPlan& plan, Scan method, const Operand& x, Location from, const Temporary& to) {
  Pass pass{method};
  pass.read(x, from);
  if (method.runs() > 1) {
    const TensorType type{working_type(to.type.dtype),
                          {method.lines.outer, method.runs(), method.lines.inner}};
    const Temporary totals = plan.make_temporary(type);
    const Temporary carries = plan.make_temporary(type);
    Pass& first = plan.passes.emplace_back(pass);
    std::get<Scan>(first.method).gives_totals = true;
    first.write(type, totals.location);
    method.lines.length = method.runs();
    add_scan(plan, method, totals.operand(), totals.location, carries);
    pass.read(carries.operand(), carries.location);
  }
  pass.write(to.type, to.location);
  plan.passes.push_back(std::move(pass));
}

/// Adds the merges, the last of which has no outputs yet.
void add_sort(PassPlan& plan, Merge method, const Operand& x, Location from) {
  const auto is_last = [](const Merge& step) { return step.next().run >= step.lines.length; };
  const auto places_of = [](const Merge& step) {
    return TensorType{DType::i64, {step.lines.outer, step.slots(), step.lines.inner}};
  };
  method.ways = first_ways;
  std::vector<Merge> steps{method};
  while (!is_last(steps.back())) steps.emplace_back(steps.back().next()).ways = later_ways;

  // The steps take turns with two temporaries.
  std::array<Location, 2> places;
  for (std::size_t i = 1; i < std::min<std::size_t>(steps.size(), 3); ++i) {
    const Merge widest = std::ranges::max(std::span(steps).subspan(i), {}, &Merge::slots);
    places.at(i % 2) = plan.make_temporary(places_of(widest)).location;
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Pass& pass = plan.passes.emplace_back(Pass{steps[i]});
    pass.read(x, from);
    if (i > 0) pass.read(Temporary{places_of(steps[i])}.operand(), places.at(i % 2));
    if (is_last(steps[i])) break;
    pass.write({}, {});
    pass.write(places_of(steps[i + 1]), places.at((i + 1) % 2));
  }
}

/// Of an operand that broadcasts to `shape` off the axis.
LineStrides line_strides(const Operand& operand, Dims shape, int axis) {
  const int own_axis = axis + operand.type.shape.rank() - shape.rank();
  shape[axis] = own_axis < 0 ? 1 : operand.type.shape[own_axis];
  LineStrides strides{broadcast_strides(operand.type.shape, operand.strides, shape)};
  strides.along = shape[axis] == 1 ? 0 : strides.between[axis];
  strides.between[axis] = 0;
  return strides;
}

}  // namespace

PassPlan plan_scan(const Task& task, int64_t /*busy_threads*/) {
  PassPlan plan;
  if (!is_only<CumulativeOp>(task) || !reads_dense(task)) return plan;
  const CumulativeOp& op = *task.main<CumulativeOp>();
  // A run's own product may overflow though the line's does not. So products of reals go in order,
  // for as many turns as lavapipe allows.
  const bool in_order = op.reduction() == Reduction::prod && is_float(task.output().dtype);
  const int64_t run = in_order ? 1 << 15 : scan_run;
  add_scan(plan, {op.reduction(), AxisLines(op.input(0).shape, op.axis()), run}, task.input(0),
           input_location(task, 0), {task.output(), output_location(0)});
  return plan;
}

PassPlan plan_top_k(const Task& task, int64_t /*busy_threads*/) {
  PassPlan plan;
  if (!is_only<TopKOp>(task) || !reads_dense(task)) return plan;
  const TopKOp& op = *task.main<TopKOp>();
  add_sort(plan, {AxisLines(op.input(0).shape, op.axis()), op.k(), op.largest()}, task.input(0),
           input_location(task, 0));
  for (const int i : {0, 1}) plan.passes.back().write(task.outputs[i], output_location(i));
  return plan;
}

PassPlan plan_take(const Task& task, int64_t /*busy_threads*/) {
  if (!is_only<TakeOp>(task)) return {};
  const auto op = std::static_pointer_cast<const TakeOp>(task.calls.front().op);
  const Operand& x = task.input(0);
  const Operand& indices = task.input(1);
  Pass pass{Take{op, x.type.shape[op->axis()], line_strides(x, op->index_shape(), op->axis()),
                 broadcast_strides(indices.type.shape, indices.strides, op->index_shape())}};
  for (const int i : {0, 1}) pass.read(task.input(i), input_location(task, i));
  pass.write(task.output(), output_location(0));
  return {{pass}};
}

PassPlan plan_put(const Task& task, int64_t /*busy_threads*/) {
  PassPlan plan;
  if (!is_only<PutOp>(task) || !reads_dense(task)) return plan;
  const auto op = std::static_pointer_cast<const PutOp>(task.calls.front().op);
  const Dims& shape = task.output().shape;
  const Operand& indices = task.input(1);
  const AxisLines lines(shape, op->axis());
  const AxisLines index_lines(indices.type.shape, op->axis());
  const Temporary order = plan.make_temporary({DType::i64, indices.type.shape});
  if (index_lines.length > 0) {
    add_sort(plan, {index_lines, index_lines.length, false, lines.length}, indices,
             input_location(task, 1));
    plan.passes.back().write({}, {});
    plan.passes.back().write(order.type, order.location);
  }
  Pass& pass = plan.passes.emplace_back(
      Pass{Put{op, lines, index_lines.length, line_strides(indices, shape, op->axis()),
               line_strides(task.input(2), shape, op->axis())}});
  for (const int i : {0, 1, 2}) pass.read(task.input(i), input_location(task, i));
  pass.read(order.operand(), order.location);
  pass.write(task.output(), output_location(0));
  return plan;
}

}  // namespace kingpost::generic
