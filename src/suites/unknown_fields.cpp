#include "suites/unknown_fields.h"

#include <algorithm>
#include <array>

#include "suites/text.h"
#include "text/strings.h"

namespace kingpost {

bool names_part_of_a_computation(const Field& field) {
  constexpr auto stems = std::to_array<std::string_view>(
      {"accum",     "activation", "alpha",    "args",     "argument", "attr",    "axes",
       "axis",      "batch",      "beta",     "bias",     "causal",   "default", "dilation",
       "dim",       "dist",       "domain",   "epilogue", "eps",      "fuse",    "input",
       "layout",    "mask",       "operator", "opset",    "output",   "pad",     "param",
       "precision", "problem",    "quant",    "scal",     "seed",     "shape",   "size",
       "spars",     "stride",     "trans",    "type",     "value",    "weight"});
  const std::string key = lower_case(field.key());
  // As short as op, M or tA.
  return key.size() <= 2 || std::ranges::any_of(stems, [&](std::string_view stem) {
           return key.find(stem) != std::string::npos;
         });
}

bool is_remark(const Field& field) {
  constexpr auto remarks = std::to_array<std::string_view>(
      {"about", "author", "comment", "comments", "date", "description", "id", "label", "labels",
       "metadata", "name", "note", "notes", "provenance", "source", "tag", "tags", "title", "url"});
  return field.is_null() || field.key().find_first_of("_$") == 0 ||
         std::ranges::count(remarks, field.key()) > 0;
}

std::optional<Field> unknown_field(const Field& object, KnownFields known) {
  const std::vector<Field> others = object.members_except(known);
  const auto found = std::ranges::find_if_not(others, is_remark);
  return found == others.end() ? std::nullopt : std::optional(*found);
}

std::optional<Field> unknown_outer_field(const Field& object, KnownFields known,
                                         SuiteBuilder& builder) {
  for (const Field& other : object.members_except(known)) {
    if (is_remark(other)) continue;
    if (names_part_of_a_computation(other)) return other;
    builder.pass_over("the field " + excerpt(other.path()));
  }
  return std::nullopt;
}

void refuse_unknown(const std::optional<Field>& field) {
  if (!field) return;
  field->refuse("kingpost does not know this field, which may change the computation",
                ErrorKind::unsupported);
}

}  // namespace kingpost
