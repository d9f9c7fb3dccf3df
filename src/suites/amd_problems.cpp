// The problem list of AMD's kernel-benchmark: [{"name", "kernelType", "problem": {...}, ...}], and
// the tables of results that the same project publishes, whose rows are such problems.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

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

constexpr std::string_view planar_conv = "conv_2d_nchw_fchw";
constexpr std::string_view quantized_conv = "conv_2d_nhwc_hwcf_q";

/// A built-in graph, and its values.
struct AmdWorkload {
  std::string graph;
  Attributes values{};
};

std::string read_amd_word(const Field& field) { return lower_case(trim(field.text())); }

int64_t read_amd_size(const Field& problem, std::string_view name) {
  const Field size = problem.at(name);
  if (size.integer() < 0) size.refuse("a size cannot be negative, and this is " + size.display());
  return size.integer();
}

std::string read_amd_float(const Field& field, std::string_view kernel) {
  std::string dtype = read_amd_word(field);
  if (is_float(parse_dtype(dtype).value_or(DType::u8)) || parse_fp8(dtype)) return dtype;
  fail(ErrorKind::unsupported, "kingpost has no {} in {}", kernel, excerpt(dtype));
}

bool read_gemm_transpose(const Field& problem, std::string_view name) {
  const Field letter = problem.at(name);
  const std::string text = read_amd_word(letter);
  if (text != "n" && text != "t") letter.refuse("expected N or T, not " + excerpt(letter.text()));
  return text == "t";
}

AmdWorkload read_amd_gemm(const Field& problem) {
  refuse_unknown(unknown_field(problem, {"M", "N", "K", "tA", "tB", "dtype"}));
  const bool quantized = read_amd_word(problem.at("dtype")) == mxfp4_type_name;
  Attributes values;
  if (!quantized) values["dtype"] = read_amd_float(problem.at("dtype"), "GEMM");
  for (const char* size : {"M", "N", "K"}) values[size] = read_amd_size(problem, size);
  const bool transpose_a = read_gemm_transpose(problem, "tA");
  const bool transpose_b = read_gemm_transpose(problem, "tB");
  if (!quantized) {
    values.insert({{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
  } else if (transpose_a || !transpose_b) {
    problem.at(transpose_a ? "tA" : "tB")
        .unsupported("kingpost stores MXFP4 operands along K, which is tA N and tB T");
  } else if (const Field depth = problem.at("K"); depth.integer() % mxfp4_block != 0) {
    depth.refuse(fmt::format("MXFP4 needs a multiple of {}, not {}", mxfp4_block, depth.display()));
  }
  return {quantized ? "matmul_mxfp4" : "matmul", values};
}

AmdWorkload read_amd_attention(const Field& problem) {
  refuse_unknown(unknown_field(problem, {"B", "M", "N", "K1", "K2", "dtype"}));
  // The graph takes a 0 for "as the queries".
  return {"attention",
          {{"dtype", read_amd_float(problem.at("dtype"), "attention")},
           {"H", read_amd_size(problem, "B")},
           {"N", read_amd_size(problem, "M")},
           {"D", read_amd_size(problem, "K1")},
           {"KN", problem.at("K2").integer(1, INT32_MAX)},
           {"DV", problem.at("N").integer(1, INT32_MAX)}}};
}

AmdWorkload read_amd_conv(const Field& problem) {
  refuse_unknown(unknown_field(
      problem, {"N", "H", "W", "C", "P", "Q", "F", "S", "OP", "input_dtype", "output_dtype"}));
  const auto size = [&](std::string_view name) { return problem.at(name).integer(1, INT32_MAX); };
  const auto input_size = [&](std::string_view outputs, std::string_view taps) {
    return size(outputs) * size("S") + size(taps) - 1;
  };
  Attributes values{{"N", read_amd_size(problem, "N")},
                    {"C", size("C")},
                    {"M", size("F")},
                    {"size", std::vector{input_size("H", "P"), input_size("W", "Q")}},
                    {"kernel", std::vector{size("P"), size("Q")}},
                    {"strides", std::vector{size("S"), size("S")}}};
  const std::string op = read_amd_word(problem.at("OP"));
  const std::string input = read_amd_word(problem.at("input_dtype"));
  const std::string output = read_amd_word(problem.at("output_dtype"));
  if (op == quantized_conv && input == "i8" && output == "i32") return {"conv_nhwc_i8", values};
  if (op != planar_conv || input != output) {
    fail(ErrorKind::unsupported,
         "kingpost has {} in one floating type, and {} from i8 to i32, but not {} from {} to {}",
         planar_conv, quantized_conv, excerpt(op), excerpt(input), excerpt(output));
  }
  values["dtype"] = read_amd_float(problem.at("input_dtype"), "convolution");
  return {"conv", values};
}

void read_amd_labels(const Field& entry, Case& target) {
  for (const char* key : {"_id", "tag", "workflow"}) {
    if (const std::optional<Field> label = entry.find(key)) target.labels[key] = label->display();
  }
  if (const std::optional<Field> machines = entry.find("machines")) {
    target.labels["machines"] = join(machines->texts());
  }
}

void read_amd_problem(const Field& entry, Case& target) {
  read_amd_labels(entry, target);
  const std::string kind = read_amd_word(entry.at("kernelType"));
  const auto read = kind == "gemm"        ? read_amd_gemm
                    : kind == "attention" ? read_amd_attention
                    : kind == "conv"      ? read_amd_conv
                                          : nullptr;
  if (read == nullptr) {
    fail(ErrorKind::unsupported, "kingpost reads the kernelTypes gemm, attention and conv, not {}",
         excerpt(kind));
  }
  const Field problem = entry.at("problem");
  const AmdWorkload stated = read(problem);
  const GraphTemplate& graph = builtin_graphs().at(stated.graph);
  target.workload = problem.blame([&] { return graph.instantiate(stated.values); });
  target.parameters = graph.parameters(stated.values);
}

/// The product of its sizes, without the stride. Zero if it is faulty, which reading will report.
double amd_volume(const Field& entry) {
  if (!entry.has("problem") || !entry.at("problem").is_object()) return 0;
  double volume = 1;
  for (const Field& size : entry.at("problem").members_except({"S"})) {
    if (size.json().is_number()) volume *= size.number();
  }
  return volume;
}

bool is_mxfp4_problem(const Field& entry) {
  return entry.has("problem") && entry.at("problem").has("dtype") &&
         lower_case(trim(entry.at("problem").at("dtype").display())) == mxfp4_type_name;
}

std::string kernel_type_of(const Table& table) {
  return table.has("K1") ? "attention" : table.has("input_dtype") ? "conv" : "gemm";
}

Json problem_in_row(const Table& table, const Table::Row& row) {
  const std::string kind = kernel_type_of(table);
  const auto [sizes, words] = kind == "attention" ? std::pair("B M N K1 K2", "dtype")
                              : kind == "conv"
                                  ? std::pair("H W C P Q F S", "input_dtype output_dtype")
                                  : std::pair("M N K", "dtype tA tB");
  Json problem;
  for (const std::string_view size : split(sizes, " ")) problem[size] = table.integer(row, size);
  for (const std::string_view word : split(words, " ")) problem[word] = table.text(row, word);
  if (kind == "conv") {
    // The name goes on with the sizes, as in conv_2d_nchw_fchw_1x56x56.
    const std::string name = table.text(row, "name");
    problem["N"] = table.integer(row, "B");
    problem["OP"] = name.substr(0, name.rfind('_', name.find('x')));
  }
  Json entry{{"kernelType", kind}, {"problem", problem}};
  if (const std::string tag = table.text(row, "tag"); !tag.empty()) entry["tag"] = tag;
  return entry;
}

/// A run that failed has no time, or one of 0.
std::optional<PublishedTime> time_in_row(const Table& table, const Table::Row& row) {
  constexpr std::string_view column = "mean_microseconds";
  if (table.text(row, column).empty() || lower_case(table.text(row, "ok")) == "false") return {};
  const double ns = 1000 * table.number(row, column);
  if (ns <= 0 || ns > 1e18) return std::nullopt;
  return PublishedTime{"an AMD GPU", "kernel-benchmark", "mean", ns};
}

std::string stem_of(const SuiteBuilder& builder) {
  return std::filesystem::path(builder.source()).stem();
}

}  // namespace

bool is_amd_problem_list(const Field& root) {
  return root.is_array() && std::ranges::any_of(root.items(), [](const Field& item) {
           return item.has("kernelType") && item.has("problem");
         });
}

void read_amd_problem_list(const Field& root, SuiteBuilder& builder) {
  const std::vector<Field> entries = listed_cases(root);
  const bool is_mxfp4 = 2 * std::ranges::count_if(entries, is_mxfp4_problem) > std::ssize(entries);
  builder.set_name(is_mxfp4 ? std::string(mxfp4_type_name) : stem_of(builder));
  std::multimap<double, Field> smallest_first;
  for (const Field& entry : entries) smallest_first.emplace(amd_volume(entry), entry);
  for (const auto& sized : smallest_first) {
    const Field& entry = sized.second;
    builder.add(case_name_or_path(entry), [&](Case& added) {
      read_amd_problem(entry.as_root(), added);
      refuse_unknown(unknown_outer_field(
          entry.as_root(), {"kernelType", "machines", "workflow", "problem"}, builder));
    });
  }
}

bool is_amd_table(const Table& table) {
  return table.has("name") && (table.has("K1") || table.has("input_dtype") || table.has("tA"));
}

void read_amd_table(const Table& table, SuiteBuilder& builder) {
  builder.set_name(stem_of(builder));
  for (const Table::Row& row : table.rows) {
    const std::string place = fmt::format("row {}", row.number);
    const std::string name = table.text(row, "name");
    builder.add(name.empty() ? place : name, [&](Case& added) {
      try {
        read_amd_problem(Field(std::make_shared<const Json>(problem_in_row(table, row))), added);
        added.published = time_in_row(table, row);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::unsupported) throw;
        reject("{}: {}", place, error.what());
      }
    });
  }
}

}  // namespace kingpost
