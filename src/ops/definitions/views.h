// The shape rules of the views.
#pragma once

#include "ops/primitives/view.h"

namespace kingpost {

OpPtr make_reshape(std::string_view name, InputTypes inputs, const Attributes& attributes);
OpPtr make_transpose(std::string_view name, InputTypes inputs, const Attributes& attributes);
OpPtr make_slice(std::string_view name, InputTypes inputs, const Attributes& attributes);
OpPtr make_broadcast(std::string_view name, InputTypes inputs, const Attributes& attributes);
OpPtr make_diagonal(std::string_view name, InputTypes inputs, const Attributes& attributes);
OpPtr make_windows(std::string_view name, InputTypes inputs, const Attributes& attributes);

}  // namespace kingpost
