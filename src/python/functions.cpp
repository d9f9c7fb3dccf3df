// The path of one operator call: borrow the arrays, find the plan for their layouts, and run it.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <type_traits>

#include "base/dtype.h"
#include "base/shape.h"
#include "graph/preview.h"
#include "python/bindings.h"
#include "python/plan_cache.h"

namespace kingpost::python {
namespace {

struct FunctionState {
  std::optional<Context> context;
  PlanCache plans;
  int64_t contexts_replaced = 0;
};

/// Never destroyed, since a daemon thread may still be running a plan when the process exits.
FunctionState& function_state() {
  static auto* state = new FunctionState;
  return *state;
}

/// All that a plan depends on, as bytes.
class PlanKey {
 public:
  PlanKey() { bytes_.reserve(usual_size); }

  template <class T>
  void add(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      const std::span items(value.begin(), value.end());
      add(items.size());
      bytes_.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
    }
  }

  void add_attribute(const Attribute& attribute) {
    add(attribute.index());
    std::visit([&](const auto& held) { add(held); }, attribute);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  static constexpr std::size_t usual_size = 512;
  std::string bytes_;
};

/// If the view is a transposition of dense memory, makes it a view of that memory, and returns the
/// `perm` that gives the original. The graph then sees the layout, and a product reads `w.T` as
/// it lies. Any other view is left alone.
Dims untranspose(View& view) {
  const Dims& shape = view.type.shape;
  if (!is_float(view.type.dtype) || is_dense(shape, view.strides)) return {};
  std::array<int, Dims::max_rank> axes{};
  const auto order = std::span(axes).first(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  // The leading axes of size 1 stay in front, whatever their strides.
  const auto moving = std::ranges::find_if(order, [&](int axis) { return shape[axis] != 1; });
  std::stable_sort(moving, order.end(),
                   [&](int a, int b) { return view.strides[a] > view.strides[b]; });
  View stored = view;
  Dims perm = shape;
  for (int i = 0; i < shape.rank(); ++i) {
    stored.type.shape[i] = shape[order[i]];
    stored.strides[i] = view.strides[order[i]];
    perm[order[i]] = i;
  }
  if (!is_dense(stored.type.shape, stored.strides)) return {};
  view = stored;
  return perm;
}

class OperatorCall {
 public:
  OperatorCall(std::string_view op, const nb::dict& inputs, const nb::dict& attributes, Math math)
      : op_(op), attributes_(attributes), options_{.math = math} {
    key_.add(math);
    key_.add(function_state().contexts_replaced);
    key_.add(op);
    key_.add(inputs.size());
    arrays_.reserve(inputs.size());
    slots_.reserve(inputs.size());
    for (const auto [name, object] : inputs) add_input(to_text(name, {op, "a name"}), object);
    for (const auto [name, value] : attributes) {
      key_.add(value.is_none());
      if (value.is_none()) continue;
      const std::string_view text = to_text(name, {op, "a name"});
      const Attribute attribute = to_attribute(value, {op, text});
      key_.add(text);
      key_.add_attribute(attribute);
    }
  }

  nb::object run(nb::handle out) {
    PlanCache& plans = function_state().plans;
    std::shared_ptr<Executable> plan = plans.find(key_.bytes());
    const bool cached = plan != nullptr;
    if (!cached) plan = make_plan();
    const std::vector<Array> outputs = plan->destinations(out, arrays_);
    const int64_t bytes_before = plan->bytes();
    plan->run(arrays_, outputs);
    if (!cached || plan->bytes() != bytes_before) plans.insert(key_.bytes(), plan, plan->bytes());
    return to_result(outputs);
  }

 private:
  struct Slot {
    std::string_view name;
    std::optional<Scalar> number{};
    bool is_array = false;
    Dims perm{};
  };

  void add_input(std::string_view name, nb::handle object) {
    Slot& slot = slots_.emplace_back(Slot{name, to_scalar(object)});
    slot.is_array = !object.is_none() && !slot.number;
    key_.add(slot.is_array);
    key_.add(slot.number.has_value());
    if (slot.number) key_.add_attribute(slot.number->value);
    if (!slot.is_array) return;
    View& view = arrays_.emplace_back(borrow(object, {op_, name})).view;
    slot.perm = untranspose(view);
    key_.add(view.type.dtype);
    key_.add(view.type.shape);
    key_.add(slot.perm);
  }

  std::shared_ptr<Executable> make_plan() const {
    const Context context = default_context();
    const Graph graph = build_graph();
    auto plan = std::make_shared<Executable>(std::string(op_), context, graph, options_);
    plan->count_memory(preview(context, graph, options_).bytes);
    return plan;
  }

  Graph build_graph() const {
    Graph graph;
    std::vector<ValueOrNumber> operands;
    auto array = arrays_.begin();
    for (const Slot& slot : slots_) {
      Value value;
      if (slot.is_array) value = graph.input(std::string(slot.name), (array++)->view.type);
      if (slot.perm.rank() != 0) {
        const std::vector<int64_t> perm(slot.perm.begin(), slot.perm.end());
        value = graph.apply("transpose", {value}, {{"perm", perm}}).front();
      }
      operands.emplace_back(value).number = slot.number;
    }
    const std::vector<Value> results =
        apply_operands(graph, op_, operands, to_attributes(attributes_, op_));
    for (std::size_t i = 0; i < results.size(); ++i) {
      graph.output(results.size() == 1 ? "out" : "out[" + std::to_string(i) + "]", results[i]);
    }
    return graph;
  }

  std::string_view op_;
  const nb::dict& attributes_;
  CompileOptions options_;
  std::vector<Slot> slots_;
  std::vector<Array> arrays_;  ///< One for each slot that is an array.
  PlanKey key_;
};

nb::object call_operator(nb::handle op, const nb::dict& inputs, const nb::dict& attributes,
                         nb::handle out, nb::handle math_text) {
  const std::string_view name = to_text(op, {"call", "op"});
  const Math math = math_text.is_none() ? Math::exact : to_math(math_text, {name, "math"});
  for (const auto [key, object] : inputs) {
    if (!is_graph_value(object)) continue;
    if (!out.is_none()) Argument{name, "out"}.type_error("cannot be given with a graph's values");
    if (math != Math::exact) {
      Argument{name, "math"}.type_error(
          "cannot be given with a graph's values; give it to compile");
    }
    return apply_to_values(name, inputs, attributes);
  }
  return OperatorCall(name, inputs, attributes, math).run(out);
}

}  // namespace

Context default_context() {
  std::optional<Context>& context = function_state().context;
  return context ? *context : context.emplace();
}

void bind_functions(nb::module_& module) {
  using namespace nb::literals;
  module.def("call", call_operator, "op"_a, "inputs"_a, "attributes"_a, "out"_a.none(),
             "math"_a.none() = nb::none());
  module.def("default_context", default_context,
             "The context of the operator functions, and of graphs compiled without one.");
  module.def(
      "set_default_context",
      [](const Context& context) {
        FunctionState& state = function_state();
        state.context = context;
        state.plans.clear();
        ++state.contexts_replaced;
      },
      "context"_a, "Replaces the default context, and drops the plans made in the old one.");
  module.def("cached_plans", [] {
    const PlanCache& plans = function_state().plans;
    return nb::make_tuple(plans.size(), plans.bytes());
  });
}

}  // namespace kingpost::python
