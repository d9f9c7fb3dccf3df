// The definitions that come from the table of scalar functions.
#pragma once

#include "ops/definition.h"
#include "ops/primitives/elementwise.h"
#include "ops/scalar/table.h"

namespace kingpost {

template <class F>
OpPtr make_map(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  return std::make_shared<ElementwiseOp>(name, std::move(inputs), attributes, function_of<F>);
}

/// Puts those of the functions that are operators by themselves before the other definitions.
template <class... F>
void add_functions(std::tuple<F...> /*functions*/, std::vector<Definition>& definitions) {
  std::vector<Definition> added{Definition{F::traits.description, make_map<F>}...};
  std::erase_if(added, [](const Definition& each) { return each.description.summary.empty(); });
  definitions.insert(definitions.begin(), added.begin(), added.end());
}

}  // namespace kingpost
