// The problem list of AMD's kernel-benchmark: [{"name", "kernelType", "problem": {...}, ...}].
#include <algorithm>

#include "base/dtype.h"
#include "base/error.h"
#include "ops/model_parts/mxfp4.h"
#include "suites/graph_template.h"
#include "suites/readers.h"
#include "suites/text.h"
#include "suites/unknown_fields.h"
#include "suites/values.h"

namespace kingpost {
namespace {

std::string read_amd_word(const Field& field) { return std::string(trim(field.text())); }

int64_t read_gemm_size(const Field& problem, std::string_view name) {
  const Field size = problem.at(name);
  if (size.integer() < 0) size.refuse("a size cannot be negative, and this is " + size.display());
  return size.integer();
}

bool read_gemm_transpose(const Field& problem, std::string_view name) {
  const Field letter = problem.at(name);
  const std::string text = read_amd_word(letter);
  if (text != "N" && text != "T") letter.refuse("expected N or T, not " + excerpt(text));
  return text == "T";
}

void read_amd_labels(const Field& entry, Case& target) {
  for (const char* key : {"_id", "tag", "workflow"}) {
    if (const std::optional<Field> label = entry.find(key)) target.labels[key] = label->display();
  }
  if (const std::optional<Field> machines = entry.find("machines")) {
    target.labels["machines"] = join(machines->texts());
  }
}

void read_amd_problem(const Field& entry, const GraphLibrary& graphs, Case& target) {
  read_amd_labels(entry, target);
  if (const std::string kind = read_amd_word(entry.at("kernelType")); kind != "gemm") {
    fail(ErrorKind::unsupported, "kingpost reads the kernelType gemm, not {}", excerpt(kind));
  }
  const Field problem = entry.at("problem");
  refuse_unknown(unknown_field(problem, {"M", "N", "K", "tA", "tB", "dtype"}));
  const std::string dtype = read_amd_word(problem.at("dtype"));
  const bool quantized = dtype == mxfp4_type_name;
  if (!quantized && !is_float(parse_dtype(dtype).value_or(DType::u8))) {
    fail(ErrorKind::unsupported, "kingpost has no GEMM in {}", excerpt(dtype));
  }

  Attributes values;
  for (const char* size : {"M", "N", "K"}) values[size] = read_gemm_size(problem, size);
  const bool transpose_a = read_gemm_transpose(problem, "tA");
  const bool transpose_b = read_gemm_transpose(problem, "tB");
  if (!quantized) {
    values.insert({{"dtype", dtype}, {"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
  } else if (transpose_a || !transpose_b) {
    problem.at(transpose_a ? "tA" : "tB")
        .refuse("kingpost stores MXFP4 operands along K, which is tA N and tB T",
                ErrorKind::unsupported);
  } else if (const Field depth = problem.at("K"); depth.integer() % mxfp4_block != 0) {
    depth.refuse(fmt::format("MXFP4 needs a multiple of {}, not {}", mxfp4_block, depth.display()));
  }
  const GraphTemplate& graph = graphs.at(quantized ? "matmul_mxfp4" : "matmul");
  target.workload = problem.blame([&] { return graph.instantiate(values); });
  target.parameters = graph.parameters(values);
}

/// Zero if the sizes are faulty, which reading the case will report.
double gemm_volume(const Field& entry) {
  try {
    const Field problem = entry.at("problem");
    return problem.at("M").number() * problem.at("N").number() * problem.at("K").number();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

bool is_amd_problem_list(const Field& root) {
  return root.is_array() && std::ranges::any_of(root.items(), [](const Field& item) {
           return item.has("kernelType") && item.has("problem");
         });
}

void read_amd_problem_list(const Field& root, SuiteBuilder& builder) {
  builder.set_name("mxfp4");
  const GraphLibrary& graphs = builtin_graphs();
  std::multimap<double, Field> smallest_first;
  for (const Field& entry : listed_cases(root)) smallest_first.emplace(gemm_volume(entry), entry);
  for (const auto& sized : smallest_first) {
    const Field& entry = sized.second;
    builder.add(case_name_or_path(entry), [&](Case& added) {
      read_amd_problem(entry.as_root(), graphs, added);
      refuse_unknown(unknown_outer_field(
          entry.as_root(), {"kernelType", "machines", "workflow", "problem"}, builder));
    });
  }
}

}  // namespace kingpost
