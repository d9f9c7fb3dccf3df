// From the maps and reductions of a group to an expression.
#pragma once

#include <functional>
#include <map>

#include "graph/scheduling/domain.h"
#include "graph/scheduling/step.h"

namespace kingpost {

class ExpressionBuilder {
 public:
  /// Gives the index among the task's operands of a tensor of this type at this place.
  using AddOperand = std::function<int(const TensorType&, const Place&)>;

  /// `calls` are the nodes whose results it may read.
  ExpressionBuilder(const GraphData& graph, const Views& views, AddOperand add_operand,
                    std::vector<int> calls = {});

  /// Returns false if the nodes cannot share one shape.
  bool add_nodes(const std::vector<int>& nodes);
  /// In place of nodes: the value, from this place, as it is.
  void add_copy(int value, const Place& place);

  /// Whether one of its terms is this value.
  bool computes(int value) const { return computed_.contains(value); }
  /// Makes such a value an output. It must be one of those in `will_keep`.
  void keep(int value, int output) { expression_.kept.push_back({computed_.at(value), output}); }
  /// These are rounded to their types as they are computed, so that what reads one in this step
  /// sees the same as what reads it in another.
  void will_keep(const std::vector<int>& values) { kept_ = values; }

  /// The type of one of its values, under the expression's shape.
  TensorType type_of(int value) const;
  const Expression& expression() const { return expression_; }

 private:
  using Term = Expression::Term;

  /// The shape to which a node's inputs are broadcast.
  const Dims& frame_of(int node) const;
  Dims strides_in(int value, const Dims& frame) const;
  bool is_inside(int value) const;
  bool choose_shape();
  bool fit_domain(int node);

  int push(const Term& term);
  int literal(float real);
  int converted(int term, DType dtype);
  int leaf(int value, const Place& place, const Dims& frame);
  int term_of(int value, const Dims& frame);
  int store_as(int value, int term);
  int add_map(int node);
  int add_reduction(int node);

  const GraphData& graph_;
  const Views& views_;
  AddOperand add_operand_;
  std::vector<int> calls_, nodes_, kept_;
  /// Empty if the nodes have one shape, which is then the expression's.
  std::optional<Domain> domain_;
  Expression expression_;
  std::map<int, int> computed_;  ///< The term of each value that a node or a call gives.
  std::map<int, int> operands_;  ///< The term of each operand.
};

}  // namespace kingpost
