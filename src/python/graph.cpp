// Graph, Value, Constant and Program.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "python/bindings.h"
#include "python/executable.h"
#include "python/torch.h"

namespace kingpost::python {
namespace {

/// The source does not own the array, so a Program does not keep the original of what it packed.
class Constant {
 public:
  Constant(nb::handle object, Argument argument)
      // A detached tensor keeps the storage, even if the original is given another.
      : object_(is_torch_tensor(object) ? object.attr("detach")() : nb::borrow(object)),
        array_(borrow(object_, argument)),
        source_(memory_source(array_.view)) {}

  const SourcePtr& source() const { return source_; }

  /// No program holds a packed form of this one, so the array is read as it is now.
  SourcePtr new_source() const { return memory_source(array_.view); }

  /// PyTorch lets a storage be resized under the tensors that use it.
  void check_in_place(Argument argument) const {
    if (array_.framework != Framework::torch || !array_.writable) return;
    if (borrow(object_, argument).view.data != array_.view.data) {
      argument.value_error("has been resized since it was declared");
    }
  }

 private:
  nb::object object_;
  Array array_;
  SourcePtr source_;
};

struct DeclaredConstant {
  int value;
  Constant constant;
  /// Whether it came as a `Constant`, which asks for one packed copy among all programs.
  bool is_shared;
};

struct Declarations {
  Graph graph;
  std::vector<DeclaredConstant> constants;
};

struct GraphHandle {
  std::shared_ptr<Declarations> declared = std::make_shared<Declarations>();
};

struct ValueHandle {
  GraphHandle graph;
  Value value;
};

const Value& to_value(const GraphHandle& graph, nb::handle object, Argument argument) {
  if (!is_graph_value(object)) {
    argument.type_error(fmt::format("must be a Value, from Graph.input or Graph.constant, not {}",
                                    describe_class(object)));
  }
  const auto& handle = nb::cast<const ValueHandle&>(object);
  if (handle.graph.declared != graph.declared) argument.value_error("belongs to another graph");
  return handle.value;
}

nb::object to_values(const GraphHandle& graph, const std::vector<Value>& values) {
  nb::list all;
  for (const Value& value : values) all.append(ValueHandle{graph, value});
  return values.size() == 1 ? nb::object(all[0]) : nb::object(nb::tuple(all));
}

ValueHandle add_input(const GraphHandle& self, const std::string& name, nb::handle shape,
                      nb::handle dtype) {
  const TensorType type{to_dtype(dtype, {name, "dtype"}), to_shape(shape, {name, "shape"})};
  return {self, self.declared->graph.input(name, type)};
}

ValueHandle add_constant(const GraphHandle& self, const std::string& name, nb::handle array) {
  const bool is_shared = nb::isinstance<Constant>(array);
  Constant constant = is_shared ? nb::cast<Constant>(array) : Constant(array, {"constant", name});
  ValueHandle value{self, self.declared->graph.constant(name, constant.source())};
  self.declared->constants.push_back({Access::id(value.value), std::move(constant), is_shared});
  return value;
}

ValueOrNumber to_operand(const GraphHandle& graph, nb::handle object, Argument argument) {
  ValueOrNumber operand;
  operand.number = to_scalar(object);
  if (!operand.number && nb::isinstance(object, nb::module_::import_("numpy").attr("generic"))) {
    operand.number = to_scalar(object.attr("item")());
  }
  if (!operand.number && !object.is_none()) operand.value = to_value(graph, object, argument);
  return operand;
}

nb::object apply_in(const GraphHandle& graph, std::string_view op,
                    const std::vector<ValueOrNumber>& operands, const Attributes& attributes = {}) {
  return to_values(graph, apply_operands(graph.declared->graph, op, operands, attributes));
}

nb::object apply_by_name(const GraphHandle& self, const std::string& op, const nb::args& inputs,
                         const nb::kwargs& attributes) {
  std::vector<ValueOrNumber> operands;
  for (const nb::handle input : inputs) {
    operands.push_back(to_operand(self, input, {op, fmt::format("input {}", operands.size())}));
  }
  return apply_in(self, op, operands, to_attributes(attributes, op));
}

Executable compile_graph(const GraphHandle& graph, const Context* context, bool fuse,
                         nb::handle math, const std::vector<std::string>& without,
                         nb::handle weights) {
  const CompileOptions options{fuse, to_math(math, {"compile", "math"}), without,
                               to_weights(weights, {"compile", "weights"})};
  // Copies, since another thread may add to the graph while this checks or compiles.
  const auto constants = graph.declared->constants;
  const auto data = std::make_shared<GraphData>(Access::data(graph.declared->graph));
  for (const auto& [value, constant, is_shared] : constants) {
    constant.check_in_place({"compile", data->values[value].name});
    if (!is_shared) data->values[value].constant = constant.new_source();
  }
  return {"run", context != nullptr ? *context : default_context(), Access::value(data, 0).graph(),
          options};
}

std::vector<Array> run_program(Executable& program, nb::handle inputs, nb::handle out) {
  const std::vector<Array> arrays = program.borrow_inputs(inputs);
  std::vector<Array> outputs = program.destinations(out, arrays);
  program.run(arrays, outputs);
  return outputs;
}

nb::list list_ports(const std::vector<Executable::Port>& ports) {
  nb::list list;
  for (const Executable::Port& port : ports) {
    list.append(nb::make_tuple(port.name, to_tuple(port.type.shape), long_name(port.type.dtype)));
  }
  return list;
}

/// Python's operators.
void bind_symbols(nb::class_<ValueHandle>& value) {
  using Symbols = std::initializer_list<std::pair<std::string, const char*>>;
  const auto forwards = [](const char* op) {
    return [op](const ValueHandle& a, nb::handle b) {
      return apply_in(a.graph, op, {a.value, to_operand(a.graph, b, {op, "b"})});
    };
  };
  for (const auto& [method, name] : Symbols{{"add", "add"},
                                            {"sub", "sub"},
                                            {"mul", "mul"},
                                            {"truediv", "div"},
                                            {"floordiv", "floor_divide"},
                                            {"mod", "remainder"},
                                            {"pow", "power"},
                                            {"matmul", "matmul"},
                                            {"and", "bitwise_and"},
                                            {"or", "bitwise_or"},
                                            {"xor", "bitwise_xor"}}) {
    value.def(("__" + method + "__").c_str(), forwards(name));
    value.def(("__r" + method + "__").c_str(), [op = name](const ValueHandle& b, nb::handle a) {
      return apply_in(b.graph, op, {to_operand(b.graph, a, {op, "a"}), b.value});
    });
  }
  for (const auto& [method, name] : Symbols{{"__lt__", "less"},
                                            {"__le__", "less_equal"},
                                            {"__gt__", "greater"},
                                            {"__ge__", "greater_equal"}}) {
    value.def(method.c_str(), forwards(name));
  }
  for (const auto& [method, name] : Symbols{{"__eq__", "equal"}, {"__ne__", "not_equal"}}) {
    // What is no tensor or number is simply another object.
    value.def(
        method.c_str(),
        [compare = forwards(name)](const ValueHandle& a, nb::handle b) {
          return to_scalar(b) || nb::hasattr(b, "shape") ? compare(a, b) : nb::not_implemented();
        },
        nb::arg().none());
  }
  for (const auto& [method, name] :
       Symbols{{"__neg__", "negative"}, {"__abs__", "abs"}, {"__invert__", "bitwise_not"}}) {
    value.def(method.c_str(),
              [op = name](const ValueHandle& x) { return apply_in(x.graph, op, {x.value}); });
  }
}

void bind_value(nb::module_& module) {
  nb::class_<ValueHandle> value(module, "Value", "A tensor in a graph.");
  value
      .def_prop_ro("shape",
                   [](const ValueHandle& self) { return to_tuple(self.value.type().shape); })
      .def_prop_ro("dtype",
                   [](const ValueHandle& self) { return long_name(self.value.type().dtype); })
      .def("__repr__", [](const ValueHandle& self) {
        return fmt::format("<kingpost.Value {}>", describe(self.value.type()));
      });
  bind_symbols(value);
  value
      .def(
          "__getitem__",
          [](nb::handle self, nb::handle key) {
            return nb::module_::import_("kingpost._indexing").attr("indexed")(self, key);
          },
          nb::arg().none())
      .def("__hash__", [](const ValueHandle& self) { return std::hash<const void*>()(&self); })
      .def("__bool__", [](const ValueHandle& self) {
        // Otherwise `if a == b` would always hold.
        if (self.value.type().dtype != DType::boolean) return true;
        throw nb::type_error("the truth of a Value is not known until its graph runs");
      });
  // NumPy then leaves `array * value` to the methods above, and makes no array of objects.
  value.attr("__array_ufunc__") = nb::none();
}

void bind_program(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Executable>(module, "Program", "A compiled graph, which `compile` makes.")
      .def(
          "__call__",
          [](Executable& self, const nb::args& inputs, nb::handle out) {
            return to_result(run_program(self, inputs, out));
          },
          "inputs"_a, "out"_a.none() = nb::none(),
          "Runs on the inputs, in the order of their declaration. Returns the output, or a tuple "
          "if there are several.")
      .def(
          "run",
          [](Executable& self, nb::handle inputs, nb::handle out) {
            nb::list results;
            for (const Array& output : run_program(self, inputs, out)) {
              results.append(output.result);
            }
            return results;
          },
          "inputs"_a, "out"_a.none() = nb::none(), "As a call, but takes and returns lists.")
      .def("_enqueue", &Executable::enqueue)
      .def("explain", &Executable::explain, "The steps and the memory plan.")
      .def_prop_ro("context", [](const Executable& self) { return self.context(); })
      .def_prop_ro("inexact", &Executable::is_inexact,
                   "Whether a step uses a method that only math='fast' allows.")
      .def_prop_ro("tuned", &Executable::is_tuned,
                   "Whether a step uses a winner from the context's tuning file.")
      .def_prop_ro(
          "inputs", [](const Executable& self) { return list_ports(self.inputs()); },
          "The name, shape and type of each input.")
      .def_prop_ro(
          "outputs", [](const Executable& self) { return list_ports(self.outputs()); },
          "The name, shape and type of each output.");
  module.def("compile", compile_graph, "graph"_a, "context"_a.none() = nb::none(), nb::kw_only(),
             "fuse"_a = true, "math"_a = "exact", "without"_a = nb::tuple(), "weights"_a = "stored",
             "Fuses the graph, packs its constants and plans its memory. `without` names passes to "
             "leave out.");
  module.def("pass_names", pass_names, "The passes that `compile` runs, in their order.");
}

}  // namespace

std::vector<Value> apply_operands(Graph& graph, std::string_view op,
                                  const std::vector<ValueOrNumber>& operands,
                                  const Attributes& attributes) {
  const auto is_tensor = [](const ValueOrNumber& each) { return static_cast<bool>(each.value); };
  if (std::ranges::any_of(operands, is_tensor)) return apply_op_all(op, operands, attributes);
  if (std::ranges::any_of(operands,
                          [](const ValueOrNumber& each) { return each.number.has_value(); })) {
    Argument{op, "an input"}.type_error("must be an array or a Value, and not only a number");
  }
  return graph.apply(op, std::vector<Value>(operands.size()), attributes);
}

bool is_graph_value(nb::handle object) {
  static const nb::handle value_class = nb::type<ValueHandle>();
  return object.type().is(value_class);
}

nb::object apply_to_values(std::string_view op, const nb::dict& inputs,
                           const nb::dict& attributes) {
  GraphHandle graph{nullptr};
  for (const auto [name, object] : inputs) {
    if (!graph.declared && is_graph_value(object)) graph = nb::cast<ValueHandle&>(object).graph;
  }
  std::vector<ValueOrNumber> operands;
  for (const auto [name, object] : inputs) {
    operands.push_back(to_operand(graph, object, {op, to_text(name, {op, "a name"})}));
  }
  return apply_in(graph, op, operands, to_attributes(attributes, op));
}

void bind_graph(nb::module_& module) {
  using namespace nb::literals;
  bind_value(module);
  nb::class_<Constant>(module, "Constant", "An array that several graphs pack once between them.")
      .def(
          "__init__",
          [](Constant* self, nb::handle array) {
            new (self) Constant(array, {"Constant", "array"});
          },
          "array"_a);
  nb::class_<GraphHandle>(module, "Graph", "A computation, declared once and then compiled.")
      .def(nb::init<>())
      .def("input", add_input, "name"_a, "shape"_a, "dtype"_a = "float32",
           "A tensor that each run supplies.")
      .def("constant", add_constant, "name"_a, "array"_a,
           "A tensor that is read and packed when the graph is compiled.")
      .def(
          "set_layer",
          [](const GraphHandle& self, const std::string& name) {
            self.declared->graph.set_layer(name);
          },
          "name"_a,
          "Names the layer of a model to which the operators declared from now on belong.")
      .def("apply", apply_by_name, "op"_a, "inputs"_a, "attributes"_a,
           "Applies an operator by its name. None stands for an input that is left out.")
      .def(
          "output",
          [](const GraphHandle& self, const std::string& name, nb::handle value) {
            self.declared->graph.output(name, to_value(self, value, {"output", name}));
          },
          "name"_a, "value"_a, "Makes the value a result.");
  bind_program(module);
}

}  // namespace kingpost::python
