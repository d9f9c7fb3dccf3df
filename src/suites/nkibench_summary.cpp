// NKIBench's summary.json: {operator: {"cases": {id: {"values": {...}, "impls": [...]}}}}.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "suites/graph_template.h"
#include "suites/readers.h"
#include "suites/text.h"
#include "suites/unknown_fields.h"

namespace kingpost {
namespace {

struct NkiOperator {
  std::string_view name;   ///< Also that of its built-in graph.
  std::string_view sizes;  ///< A case must give exactly these.
  double relative_l2 = 2e-5;
};

constexpr std::array<NkiOperator, 14> nki_operators{{
    {"matmul", "M, N, K"},
    {"transpose_matmul", "M, N, K"},
    {"bmm", "B, M, N, K"},
    {"bmm_softmax", "B, M, N, K"},
    {"lora", "M, N, K, R"},
    {"swiglu", "M, N, K"},
    {"rmsnorm_matmul", "M, N, K"},
    {"add_rmsnorm_matmul", "M, N, K"},
    {"matmul_add_rmsnorm", "M, N, K"},
    {"gqa_full", "B, N, QH, KH, D"},
    {"rope_single_freq_apply", "B, H, N, D"},
    {"silu", "M, N"},
    {"adamw", "M, N"},
    {"mamba", "C, M, S", 3e-5},
}};

Attributes read_nki_sizes(const Field& values, const NkiOperator& op) {
  Attributes sizes;
  for (const std::string_view name : split(op.sizes, ", ")) {
    const Field size = values.at(name);
    if (size.integer() < 0) size.refuse("a size cannot be negative, and this is " + size.display());
    sizes[std::string(name)] = size.integer();
  }
  for (const Field& value : values.members()) {
    if (!sizes.contains(value.key())) {
      value.refuse(fmt::format("{} has only {}", op.name, op.sizes));
    }
  }
  return sizes;
}

void read_nki_labels(const Field& entry, Case& target) {
  for (const Field& implementation : entry.items_of("impls")) {
    for (const Field& path : implementation.members()) {
      std::string& label = target.labels[path.key()];
      label += (label.empty() ? "" : ", ") + path.display();
    }
  }
}

void read_nki_case(const std::string& op_name, const Field& entry, const GraphLibrary& graphs,
                   Case& target) {
  read_nki_labels(entry, target);
  const auto* op = std::ranges::find(nki_operators, op_name, &NkiOperator::name);
  if (op == nki_operators.end()) {
    fail(ErrorKind::unsupported, "kingpost does not know NKIBench's operator {}", excerpt(op_name));
  }
  const Field values = entry.at("values");
  const Attributes sizes = read_nki_sizes(values, *op);
  target.workload = values.blame([&] { return graphs.at(op_name).instantiate(sizes); });
  target.rule.relative_l2 = op->relative_l2;
}

bool has_nki_cases(const Field& op) { return op.has("cases") && op.at("cases").is_object(); }

}  // namespace

bool is_nkibench_summary(const Field& root) {
  return root.is_object() && std::ranges::any_of(root.members(), has_nki_cases);
}

void read_nkibench_summary(const Field& root, SuiteBuilder& builder) {
  builder.set_name("nkibench");
  const GraphLibrary& graphs = builtin_graphs();
  std::optional<Field> outer;
  for (const Field& field : root.members()) {
    if (field.is_object() || is_remark(field)) continue;
    if (!names_part_of_a_computation(field)) {
      builder.pass_over("the field " + excerpt(field.key()));
    } else if (!outer) {
      outer = field;
    }
  }
  for (const Field& op : root.members()) {
    if (!op.is_object() || (is_remark(op) && !has_nki_cases(op))) continue;
    if (!has_nki_cases(op)) {
      builder.add(op.key(), [](Case&) { reject("cases: expected an object of cases by id"); });
    } else {
      const std::optional<Field> unknown =
          unknown_outer_field(op.as_root(), {"seed", "cases"}, builder);
      for (const Field& entry : op.members_of("cases")) {
        builder.add(op.key() + "/" + entry.key(), [&](Case& added) {
          read_nki_case(op.key(), entry.as_root(), graphs, added);
          refuse_unknown(outer);
          refuse_unknown(unknown);
          refuse_unknown(unknown_outer_field(entry.as_root(), {"values", "impls"}, builder));
        });
      }
    }
  }
}

}  // namespace kingpost
