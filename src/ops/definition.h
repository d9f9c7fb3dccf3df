// One definition for each operator. They are in definitions/, and those of the scalar functions
// come from their table.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "ops/decomposition.h"
#include "ops/description.h"
#include "ops/signature.h"

namespace kingpost {

/// With `make` alone, the operator is a primitive, which has a class, a reference and kernels. With
/// `decompose` alone, it is a composite, whose shape rule, cost and reference follow from its
/// parts. With both, `make` gives null for the cases that are composites, or an operator that is
/// decomposed unless the back end has a kernel for it.
struct Definition {
  Description description{};
  OpPtr (*make)(std::string_view name, InputTypes inputs, const Attributes& attributes) = nullptr;
  Decomposition decompose{};
  /// Whether the decomposition gets its floats as f32. Its own are rounded once, to the first
  /// input's type.
  bool in_f32 = false;
};

/// A `Definition::make` for a class.
template <class T>
OpPtr make_as(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  if constexpr (std::is_constructible_v<T, InputTypes, Attributes>) {
    return std::make_shared<T>(std::move(inputs), attributes);
  } else {
    return std::make_shared<T>(name, std::move(inputs), attributes);
  }
}

/// A definition, with what was read from it.
struct Operator : Definition {
  std::string_view name;
  /// The heading under which the manual lists it.
  std::string_view family;
  Signature signature;
};

/// Family by family.
const std::vector<Operator>& all_operators();
/// Throws `unsupported` for an unknown name.
const Operator& operator_named(std::string_view name);

// The lists in definitions/.
std::vector<Definition> product_definitions();
std::vector<Definition> pooling_definitions();
std::vector<Definition> elementwise_definitions();
std::vector<Definition> activation_definitions();
std::vector<Definition> reduction_definitions();
std::vector<Definition> search_and_scan_definitions();
std::vector<Definition> normalisation_definitions();
std::vector<Definition> view_definitions();
std::vector<Definition> assembly_definitions();
std::vector<Definition> indexing_definitions();
std::vector<Definition> loss_definitions();
std::vector<Definition> model_definitions();
std::vector<Definition> quantized_definitions();

}  // namespace kingpost
