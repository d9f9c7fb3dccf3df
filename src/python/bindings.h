// The parts of the module kingpost._core. python/kingpost/_core.pyi states their types.
#pragma once

#include "kingpost/context.h"
#include "python/arguments.h"

namespace kingpost::python {

void bind_graph(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_definitions(nb::module_& module);
void bind_llama(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_session(nb::module_& module);

/// The context of the operator functions, and of graphs that are compiled without one.
Context default_context();

/// `Graph::apply`, with numbers among the inputs.
std::vector<Value> apply_operands(Graph& graph, std::string_view op,
                                  const std::vector<ValueOrNumber>& operands,
                                  const Attributes& attributes);

bool is_graph_value(nb::handle object);
/// Adds an operator to the graph of its inputs, of which one at least is a Value.
nb::object apply_to_values(std::string_view op, const nb::dict& inputs, const nb::dict& attributes);

}  // namespace kingpost::python
