// Fields of other projects' formats that kingpost does not know. Those formats may grow, so such a
// field is no fault. But a case must not run as another computation under its name.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "suites/field.h"
#include "suites/suite_builder.h"

namespace kingpost {

using KnownFields = std::initializer_list<std::string_view>;

bool is_remark(const Field& field);
bool names_part_of_a_computation(const Field& field);

/// For an object that states a computation, such as a tensor: its first unknown field, remarks
/// apart.
std::optional<Field> unknown_field(const Field& object, KnownFields known);

/// For an object around those, where bookkeeping belongs too: its first unknown field that is named
/// like part of a computation. The others are reported as passed over.
std::optional<Field> unknown_outer_field(const Field& object, KnownFields known,
                                         SuiteBuilder& builder);

/// Throws `unsupported` if there is a field.
void refuse_unknown(const std::optional<Field>& field);

}  // namespace kingpost
