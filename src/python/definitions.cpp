// The operators' definitions as Python data, from which the package's functions, the manual's
// tables and the property tests are made.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "ops/samples.h"
#include "python/bindings.h"

namespace kingpost::python {
namespace {

nb::object from_attribute(const Attribute& attribute) {
  return std::visit(
      [](const auto& held) -> nb::object {
        if constexpr (std::is_same_v<decltype(held), const std::vector<int64_t>&>) {
          nb::list list;
          for (const int64_t item : held) list.append(item);
          return list;
        } else {
          return nb::cast(held);
        }
      },
      attribute);
}

nb::dict from_operator(const Operator& op) {
  nb::list inputs;
  for (const InputRule& rule : op.signature.inputs) {
    inputs.append(
        nb::make_tuple(rule.name, kind_name(rule.kind), rule.is_optional, rule.is_variadic));
  }
  nb::list attributes;
  for (const AttributeRule& rule : op.signature.attributes) {
    attributes.append(nb::make_tuple(rule.name, kind_name(rule.kind), rule.is_required,
                                     rule.usual ? from_attribute(*rule.usual) : nb::none()));
  }
  nb::list samples;
  for (const std::string& text : sample_texts(op)) samples.append(text);
  nb::dict all;
  all["name"] = op.name;
  all["family"] = op.family;
  all["summary"] = op.description.summary;
  all["torch"] = op.description.torch;
  all["onnx"] = op.description.onnx;
  all["inputs"] = inputs;
  all["attributes"] = attributes;
  all["samples"] = samples;
  return all;
}

nb::list list_definitions() {
  nb::list all;
  for (const Operator& op : all_operators()) all.append(from_operator(op));
  return all;
}

nb::object sized_sample(std::string_view name, std::size_t index, nb::handle dtype,
                        const nb::dict& sizes) {
  const Operator& op = operator_named(name);
  const Sample sample =
      make_sample(op, sample_texts(op).at(index), to_dtype(dtype, {"sample", "dtype"}),
                  [&](char letter) { return nb::cast<int64_t>(sizes[nb::str(&letter, 1)]); });
  nb::list inputs;
  for (const std::optional<Sample::Input>& input : sample.inputs) {
    if (!input) {
      inputs.append(nb::none());
      continue;
    }
    const auto& range = input->range;
    inputs.append(nb::make_tuple(
        to_tuple(input->type.shape), long_name(input->type.dtype),
        range ? nb::object(nb::make_tuple(range->first, range->second)) : nb::none()));
  }
  nb::dict attributes;
  for (const auto& [key, value] : sample.attributes) {
    attributes[key.c_str()] = from_attribute(value);
  }
  return nb::make_tuple(inputs, attributes);
}

}  // namespace

void bind_definitions(nb::module_& module) {
  module.def("definitions", list_definitions,
             "A dict for each operator. An input is (name, kind, optional, variadic), and an "
             "attribute is (name, kind, required, default).");
  module.def("sample", sized_sample,
             "The inputs and attributes of an operator's nth sample, given a type and a size for "
             "each letter. An input is None or (shape, dtype, range).");
}

}  // namespace kingpost::python
