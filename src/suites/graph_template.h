// A graph with named sizes, from which every reader makes its workloads.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "suites/field.h"
#include "suites/workload.h"

namespace kingpost {

struct Operator;

class GraphTemplate {
 public:
  struct Variable {
    std::string name;
    /// It also fixes the kind. Without one the variable starts unset, and takes any kind.
    std::optional<Attribute> default_value{};
    bool takes_any_kind = false;
  };
  /// Gives the inputs, the nodes and the outputs' names for a value of every variable.
  using Declare = std::function<Workload(const Attributes& values)>;

  /// Every graph also has the variables `dtype` and `seed`. `parameters` names the variables that
  /// a user's kernel receives.
  GraphTemplate(std::string name, std::vector<Variable> variables,
                const std::vector<std::string>& parameters, Declare declare);

  const std::string& name() const { return name_; }
  const Variable* find(std::string_view variable) const;
  /// "M=1024, N=1024, dtype=f32", for messages.
  std::string describe_variables() const;

  /// Checks that the variable exists, and gives `value` as its kind.
  Attribute convert(std::string_view variable, const Attribute& value) const;
  /// `given`, with the defaults of all the other variables.
  Attributes complete(const Attributes& given) const;

  /// Makes the graph another one when the variable `dtype` has this value.
  void declare_for_dtype(std::string_view dtype, Declare declare);

  Workload instantiate(const Attributes& given) const;
  Attributes parameters(const Attributes& given) const;

 private:
  std::string name_;
  std::vector<Variable> variables_;
  std::map<std::string, std::size_t, std::less<>> places_;  ///< In `variables_`.
  std::set<std::string> parameters_;
  Declare declare_;
};

/// How a type is drawn unless a graph says otherwise. Integers get the values of one byte.
Recipe usual_recipe(DType dtype);

/// An operator's first sample. Its letters and the operator's attributes are the variables.
GraphTemplate sample_template(const Operator& op);

/// Reads one member of the `graphs` of kingpost's own suite format.
GraphTemplate read_graph_template(const Field& graph);

/// A string that starts with "=" is an expression, a list is read as a shape is, and anything else
/// stands for itself.
Attribute evaluate_attribute(const Field& field, const Attributes& values);
/// Any string is an expression.
Attribute evaluate_field(const Field& field, const Attributes& values);

using GraphLibrary = std::map<std::string, GraphTemplate, std::less<>>;

/// Every operator, and the fused forms that the built-in suites use.
const GraphLibrary& builtin_graphs();

}  // namespace kingpost
