#include "graph/scheduling/expression_builder.h"

#include "base/generated.h"
#include "ops/primitives/elementwise.h"
#include "ops/scalar/table.h"

namespace kingpost {
namespace {

const ReduceOp* as_reduction(const GraphData::Node& node) {
  return dynamic_cast<const ReduceOp*>(node.op.get());
}

/// The type of a term that holds an element of this type.
DType held_type(DType dtype) { return is_integer(dtype) ? dtype : DType::f32; }

}  // namespace

ExpressionBuilder::ExpressionBuilder(const GraphData& graph, const Views& views,
                                     AddOperand add_operand, std::vector<int> calls)
    : graph_(graph),
      views_(views),
      add_operand_(std::move(add_operand)),
      calls_(std::move(calls)) {}

const Dims& ExpressionBuilder::frame_of(int node) const {
  const Op& op = *graph_.nodes[node].op;
  return as_reduction(graph_.nodes[node]) != nullptr ? op.input(0).shape : op.outputs()[0].shape;
}

Dims ExpressionBuilder::strides_in(int value, const Dims& frame) const {
  return broadcast_strides(graph_.values[value].type.shape, views_.place(value).strides, frame);
}

bool ExpressionBuilder::is_inside(int value) const {
  const int producer = graph_.values[views_.place(value).storage].producer;
  return std::ranges::binary_search(nodes_, producer) || std::ranges::count(calls_, producer) != 0;
}

/// What is computed inside must be read in its own order, or else once for each line.
bool ExpressionBuilder::fit_domain(int node) {
  const Dims& frame = frame_of(node);
  const std::optional<Domain::Level> level = domain_->level_of(frame);
  const ReduceOp* reduction = as_reduction(graph_.nodes[node]);
  if (!level ||
      (reduction != nullptr && !domain_->has_lines_of(Domain(frame, reduction->reduced_shape())))) {
    return false;
  }
  return std::ranges::all_of(graph_.nodes[node].inputs, [&](int value) {
    if (value < 0) return true;
    const Dims strides = strides_in(value, frame);
    if (!is_inside(value)) return domain_->refine(frame, strides);
    Dims own = frame;
    for (int axis = 0; axis < own.rank(); ++axis) own[axis] = strides[axis] == 0 ? 1 : own[axis];
    const bool is_in_order =
        is_dense(own, strides) &&
        element_count(own) == element_count(graph_.values[views_.place(value).storage].type.shape);
    return is_in_order && (own == frame || domain_->has_lines_of(Domain(frame, own)));
  });
}

bool ExpressionBuilder::choose_shape() {
  const Dims& last = frame_of(nodes_.back());
  expression_.shape = expression_.reduced_shape = last;
  bool is_uniform = true;
  for (const int node : nodes_) {
    if (const ReduceOp* reduction = as_reduction(graph_.nodes[node])) {
      domain_.emplace(frame_of(node), reduction->reduced_shape());
    }
    is_uniform = is_uniform && frame_of(node) == last &&
                 std::ranges::all_of(graph_.nodes[node].inputs, [&](int value) {
                   return value < 0 || !is_inside(value) ||
                          (views_.is_whole(value) && graph_.values[value].type.shape == last);
                 });
  }
  if (!domain_ && is_uniform) return true;
  if (element_count(last) == 0) return false;
  if (!domain_) domain_.emplace(last, last);
  if (!std::ranges::all_of(nodes_, [&](int node) { return fit_domain(node); })) return false;

  // Where it can, it keeps the result's own axes, along which that may be given other strides.
  const Dims& result = graph_.nodes[nodes_.back()].op->outputs()[0].shape;
  Dims apart = result;
  for (int axis = 0; axis < apart.rank(); ++axis) apart[axis] = axis + 1;
  domain_->refine(result, apart);
  expression_.shape = domain_->shape(Domain::Level::full);
  expression_.reduced_shape = domain_->shape(Domain::Level::reduced);
  return true;
}

TensorType ExpressionBuilder::type_of(int value) const {
  const TensorType& type = graph_.values[value].type;
  const bool is_full = element_count(type.shape) == element_count(expression_.shape);
  return {type.dtype, is_full ? expression_.shape : expression_.reduced_shape};
}

int ExpressionBuilder::push(const Term& term) {
  expression_.terms.push_back(term);
  return static_cast<int>(expression_.terms.size()) - 1;
}

int ExpressionBuilder::literal(float real) {
  return push({.kind = Term::Kind::literal, .real = real});
}

/// The term, as an argument of a function that works in this type.
int ExpressionBuilder::converted(int term, DType dtype) {
  Term from = expression_.terms[term];
  if (from.is_integer() == is_integer(dtype)) return term;
  if (from.kind != Term::Kind::literal) {
    return push({.dtype = held_type(dtype),
                 .function = function_of<scalar::Copy>,
                 .arguments = {term, -1, -1}});
  }
  if (!is_integer(dtype)) return literal(static_cast<float>(from.whole));
  return push({.kind = Term::Kind::literal, .dtype = DType::i64, .whole = truncated(from.real)});
}

int ExpressionBuilder::leaf(int value, const Place& place, const Dims& frame) {
  TensorType type = graph_.values[value].type;
  if (const Progression* known = as_literal(graph_.values[place.storage].constant)) {
    if (!is_integer(type.dtype)) return literal(known->real());
    return push({.kind = Term::Kind::literal, .dtype = type.dtype, .whole = known->whole()});
  }
  Place shaped = place;
  if (domain_) {
    shaped.strides = domain_->strides_of(frame, strides_in(value, frame));
    type.shape = expression_.shape;
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (shaped.strides[axis] == 0) type.shape[axis] = 1;
    }
  }
  const int operand = add_operand_(type, shaped);
  if (!operands_.contains(operand)) {
    operands_[operand] = push({.kind = Term::Kind::operand, .dtype = type.dtype, .index = operand});
  }
  return operands_[operand];
}

int ExpressionBuilder::term_of(int value, const Dims& frame) {
  if (!is_inside(value)) return leaf(value, views_.place(value), frame);
  const int storage = views_.place(value).storage;
  if (!computed_.contains(storage)) {
    const auto call = std::ranges::find(calls_, graph_.values[storage].producer) - calls_.begin();
    store_as(storage, push({.kind = Term::Kind::result, .index = static_cast<int>(call)}));
  }
  return computed_[storage];
}

int ExpressionBuilder::store_as(int value, int term) {
  const DType dtype = graph_.values[value].type.dtype;
  const bool rounds = is_float(dtype) && expression_.terms[term].dtype != dtype &&
                      std::ranges::count(kept_, value) != 0;
  if (rounds) {
    term =
        push({.dtype = dtype, .function = function_of<scalar::Copy>, .arguments = {term, -1, -1}});
  }
  return computed_[value] = term;
}

int ExpressionBuilder::add_map(int node) {
  const auto& op = dynamic_cast<const ElementwiseOp&>(*graph_.nodes[node].op);
  const DType result = op.outputs()[0].dtype;
  Term term{.dtype = held_type(op.common_type()), .function = op.function()};
  int* argument = term.arguments.data();
  for (const int value : graph_.nodes[node].inputs) {
    if (value >= 0) *argument++ = converted(term_of(value, frame_of(node)), term.dtype);
  }
  for (const double parameter : op.parameters()) {
    *argument++ = literal(static_cast<float>(parameter));
  }

  if (op.function() == function_of<scalar::Copy> && result != DType::boolean) {
    term.dtype = result;
  } else if (op.function() == function_of<scalar::Copy> && op.common_type() != result) {
    term.function = function_of<scalar::NotEqual>;
    *argument = converted(literal(0), term.dtype);
  }
  return converted(push(term), result);
}

int ExpressionBuilder::add_reduction(int node) {
  const ReduceOp& op = *as_reduction(graph_.nodes[node]);
  const DType dtype = held_type(op.outputs()[0].dtype);
  const int x = converted(term_of(graph_.nodes[node].inputs.front(), frame_of(node)), dtype);
  return push({.kind = Term::Kind::reduce,
               .dtype = dtype,
               .reduction = op.reduction(),
               .arguments = {x, -1, -1}});
}

bool ExpressionBuilder::add_nodes(const std::vector<int>& nodes) {
  nodes_ = nodes;
  if (nodes.empty()) return true;
  if (!choose_shape()) return false;
  for (const int node : nodes) {
    const bool reduces = as_reduction(graph_.nodes[node]) != nullptr;
    store_as(graph_.nodes[node].outputs.front(), reduces ? add_reduction(node) : add_map(node));
  }
  return true;
}

void ExpressionBuilder::add_copy(int value, const Place& place) {
  const TensorType& type = graph_.values[value].type;
  expression_.shape = expression_.reduced_shape = type.shape;
  const int from = leaf(value, place, type.shape);
  push({.dtype = type.dtype == DType::boolean ? DType::f32 : type.dtype,
        .function = function_of<scalar::Copy>,
        .arguments = {from, -1, -1}});
}

}  // namespace kingpost
