// A computation as plain data: what a suite states, and what a worker is told.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fp8.h"
#include "kingpost/graph.h"

namespace kingpost {

/// Objects keep their keys in the order of the file.
using Json = nlohmann::ordered_json;

enum class Distribution {
  normal,      ///< offset + scale * N(0, 1).
  abs_normal,  ///< offset + scale * |N(0, 1)|.
  uniform,     ///< offset + scale * U[0, 1). Integers are rounded down; bool is true from 0.5.
  student_t,   ///< offset + scale * Student's t with 3 degrees of freedom, whose tails are heavy.
};

/// An MXFP4 operand is two u8 inputs with one recipe: the codes, and next their scales. They hold
/// quantised draws, except that `uniform` gives uniform codes with scales from 124 to 127.
/// A Llama model's weights in 4 or 8 bits are such a pair too, whose scales are f16.
/// An FP8 operand is one u8 input, which holds rounded draws. Those four are in the order of `Fp8`.
enum class Encoding {
  plain,
  mxfp4_codes,
  mxfp4_scales,
  int4_codes,
  int8_codes,
  int_scales,
  f8e4m3,
  f8e5m2,
  f8e4m3fnuz,
  f8e5m2fnuz
};

constexpr Encoding encoding_of(Fp8 format) {
  return static_cast<Encoding>(static_cast<int>(Encoding::f8e4m3) + static_cast<int>(format));
}
constexpr std::optional<Fp8> fp8_of(Encoding encoding) {
  if (encoding < Encoding::f8e4m3) return std::nullopt;
  return static_cast<Fp8>(static_cast<int>(encoding) - static_cast<int>(Encoding::f8e4m3));
}

/// What suites call that pair's type.
inline constexpr std::string_view mxfp4_type_name = "mxfp4";

std::string_view distribution_name(Distribution distribution);
std::optional<Distribution> parse_distribution(std::string_view name);

/// How to draw a tensor's elements.
struct Recipe {
  Distribution distribution = Distribution::normal;
  double scale = 1;
  double offset = 0;
  std::uint64_t seed = 0;
  Encoding encoding = Encoding::plain;

  bool operator==(const Recipe&) const = default;
};

struct Workload {
  struct Input {
    std::string name;
    TensorType type;
    Recipe recipe{};
    /// Any implementation may pack a constant before it is timed.
    bool constant = false;

    bool operator==(const Input&) const = default;
  };
  struct Node {
    std::string op;
    std::vector<std::string> inputs;  ///< An optional input that is left out is "".
    std::vector<std::string> outputs;
    Attributes attributes{};

    bool operator==(const Node&) const = default;
  };
  struct Output {
    std::string name;
    TensorType type;

    bool operator==(const Output&) const = default;
  };

  /// Constants included, in the order in which a user's kernel receives them.
  std::vector<Input> inputs;
  /// Empty for an operator that only a user's task file defines.
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  /// For a whole Llama model, which has no nodes: its values, as llama_case.h reads them.
  Attributes llama{};

  /// For an ONNX model, which has no nodes either: its file, and that file's digest.
  std::string onnx_path{};
  std::string onnx_digest{};
  /// For one ONNX node that is not just one of our operators, as JSON: {"op", "attributes",
  /// "inputs": [name, null or {"dtype", "shape", "values"}]}. `nodes` may say the same.
  std::string onnx_node{};

  bool is_llama() const { return !llama.empty(); }

  /// The index of the codes if `input` is their scales, and otherwise `input`.
  std::size_t leading_input(std::size_t input) const {
    const Encoding encoding = inputs[input].recipe.encoding;
    return encoding == Encoding::mxfp4_scales || encoding == Encoding::int_scales ? input - 1
                                                                                  : input;
  }

  bool operator==(const Workload&) const = default;
};

/// Declares the workload as a graph. `sources` has an entry for each input, of which the constants'
/// are used. With no sources the graph can be measured and previewed, but not compiled.
Graph build_graph(const Workload& workload, const std::vector<SourcePtr>& sources = {});

/// Sets the type of each output from the operators' shape rules. Throws as `build_graph` does.
void infer_outputs(Workload& workload);

/// The form of which a case's digest is taken, with every attribute's default filled in:
///
///   {"inputs": [{"name", "dtype", "shape", "constant", "dist", "scale", "offset", "seed",
///                "encoding" unless it is plain}],
///    "nodes": [{"op", "inputs": [name or null], "outputs": [name],
///               "output_types": [{"dtype", "shape"}], "attributes": {...}}],
///    "outputs": [{"name", "dtype", "shape"}],
///    "llama": {...} if it is one, "onnx_digest" if it is an ONNX model, "onnx_node": {...}}
Json workload_to_json(const Workload& workload);
/// The form that the worker protocol carries. Each node also has its operator's
/// "definition": {"inputs": {name: kind}, "variadic", "attributes": [name], "torch", "onnx"}.
/// An ONNX model has its "onnx_path".
Json workload_for_worker(const Workload& workload);
Workload workload_from_json(const Json& json);

/// An object of booleans, integers, reals, strings and lists of integers.
Json attributes_to_json(const Attributes& attributes);
Attributes attributes_from_json(const Json& json);

}  // namespace kingpost
