// From ONNX's graphs, functions and branches to one list of nodes.
#include <fmt/format.h>

#include <set>
#include <tuple>
#include <unordered_map>

#include "base/error.h"
#include "onnx/element_types.h"
#include "onnx/known.h"
#include "onnx/model.h"
#include "onnx/reading/tensors.h"
#include "onnx/translator.h"

namespace kingpost::onnx {
namespace {

using schema::AttributeProto;
using schema::GraphProto;
using schema::NodeProto;

/// Functions that call each other can stand for any number of nodes.
constexpr int most_nodes = 500'000;
constexpr int most_depth = 64;

using Opsets = std::map<std::string, int>;
using GivenAttributes = std::map<std::string, const AttributeProto*>;

std::string domain_named(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Proto>
Opsets opsets_of(const Proto& proto, Opsets opsets = {}) {
  for (const auto& opset : proto.opset_import()) {
    opsets[domain_named(opset.domain())] = static_cast<int>(opset.version());
  }
  return opsets;
}

struct Function {
  const schema::FunctionProto* proto;
  Opsets opsets;
  std::vector<AttributeProto> defaults;
};

/// The names of a graph, a branch or one call of a function.
struct Scope {
  const Opsets& opsets;
  /// Those of the call that it is in.
  const GivenAttributes& attributes;
  const Scope* outer = nullptr;
  int depth = 0;
  std::unordered_map<std::string, int> values{};

  int find(const std::string& name) const {
    if (name.empty()) return -1;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->values.find(name);
      if (found != scope->values.end()) return found->second;
    }
    reject("'{}' is read before anything gives it", name);
  }

  GivenAttributes attributes_of(const NodeProto& node) const {
    GivenAttributes given;
    for (const AttributeProto& each : node.attribute()) {
      if (each.ref_attr_name().empty()) {
        given[each.name()] = &each;
      } else if (attributes.contains(each.ref_attr_name())) {
        given[each.name()] = attributes.at(each.ref_attr_name());
      }
    }
    return given;
  }
};

class ModelReader {
 public:
  ModelReader(const schema::ModelProto& proto, TensorReader tensors)
      : proto_(proto), tensors_(std::move(tensors)), opsets_(opsets_of(proto)) {
    for (const schema::FunctionProto& each : proto.functions()) {
      functions_[{domain_named(each.domain()), each.name(), overload_of(each)}] = {
          &each, opsets_of(each, opsets_), default_attributes(each)};
    }
  }

  Model read() && {
    const GraphProto& graph = proto_.graph();
    const GivenAttributes none;
    Scope scope{opsets_, none};
    add_initialisers(graph, scope);
    for (const schema::ValueInfoProto& input : graph.input()) {
      if (scope.values.contains(input.name())) continue;  // Older files list their weights too.
      model_.inputs.push_back(port_of(input, true));
      model_.input_values.push_back(define(input.name(), scope));
    }
    for (const NodeProto& node : graph.node()) add_node(node, scope);
    for (const schema::ValueInfoProto& output : graph.output()) {
      model_.outputs.push_back(port_of(output, false));
      model_.output_values.push_back(used(scope.find(output.name())));
    }
    if (!lacking_.empty()) {
      fail(ErrorKind::unsupported, "the model needs what kingpost lacks: {}",
           fmt::join(lacking_, "; "));
    }
    if (model_.outputs.empty()) reject("the model has no outputs");
    if (std::ranges::count(model_.input_values, -1) +
            std::ranges::count(model_.output_values, -1) !=
        0) {
      reject("one of the model's inputs or outputs has no name");
    }
    for (const auto& entry : proto_.metadata_props()) model_.metadata[entry.key()] = entry.value();
    return std::move(model_);
  }

 private:
  int position() const { return static_cast<int>(model_.nodes.size()); }

  int define(const std::string& name, Scope& scope, SourcePtr constant = nullptr) {
    if (name.empty()) return -1;
    model_.values.push_back({name, std::move(constant)});
    return scope.values[name] = static_cast<int>(model_.values.size()) - 1;
  }

  /// Notes that the next node reads it.
  int used(int value) {
    if (value >= 0) model_.values[value].last_use = position();
    return value;
  }

  bool has_type(int64_t number) {
    if (find_element_type(number)) return true;
    lacking_.insert("the type " + element_type_name(number));
    return false;
  }

  SourcePtr tensor_of(const schema::TensorProto& tensor) {
    return has_type(tensor.data_type()) ? tensors_.read(tensor) : nullptr;
  }

  ModelPort port_of(const schema::ValueInfoProto& info, bool is_input) {
    ModelPort port{info.name()};
    const auto& tensor = info.type().tensor_type();
    if (!info.has_type() && !is_input) return port;
    if (!info.type().has_tensor_type()) {
      lacking_.insert("inputs and outputs that are not tensors");
    } else if (has_type(tensor.elem_type())) {
      port.dtype = element_type(tensor.elem_type());
    }
    if (!tensor.has_shape()) return port;
    std::vector<ModelPort::Size>& shape = port.shape.emplace();
    for (const auto& size : tensor.shape().dim()) {
      const bool is_fixed = size.has_dim_value() && size.dim_value() >= 0;
      shape.push_back(is_fixed ? ModelPort::Size(size.dim_value()) : size.dim_param());
    }
    return port;
  }

  void add_initialisers(const GraphProto& graph, Scope& scope) {
    for (const auto& tensor : graph.initializer()) define(tensor.name(), scope, tensor_of(tensor));
    for (const auto& sparse : graph.sparse_initializer()) {
      lacking_.insert("sparse initialisers");
      define(sparse.values().name(), scope);
    }
  }

  NodeAttribute attribute_of(const AttributeProto& proto) {
    switch (proto.type()) {
      case AttributeProto::INT: return int64_t{proto.i()};
      case AttributeProto::FLOAT: return double{proto.f()};
      case AttributeProto::STRING: return proto.s();
      case AttributeProto::TENSOR: return tensor_of(proto.t());
      case AttributeProto::INTS:
        return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      default: return {};
    }
  }

  void add_node(const NodeProto& proto, Scope& scope) {
    if (++nodes_met_ > most_nodes) reject("the model has more than {} nodes", most_nodes);
    if (scope.depth > most_depth) {
      reject("the model's functions and branches are nested more than {} deep", most_depth);
    }
    const std::string domain = domain_named(proto.domain());
    const std::string& op = proto.op_type();
    if (domain.empty() && op == "Constant") return add_constant(proto, scope);
    if (domain.empty() && op == "If") return add_branches(proto, scope);
    if (!functions_.empty()) {
      const auto function = functions_.find({domain, op, overload_of(proto)});
      if (function != functions_.end()) return add_call(proto, function->second, scope);
    }
    add_operator(proto, domain, scope);
  }

  void add_operator(const NodeProto& proto, const std::string& domain, Scope& scope) {
    const std::string op = domain.empty() ? proto.op_type() : domain + "." + proto.op_type();
    Node node{.translator = find_translator(op), .name = proto.name()};
    for (const std::string& name : proto.input()) node.inputs.push_back(used(scope.find(name)));
    for (const std::string& name : proto.output()) node.outputs.push_back(define(name, scope));
    if (node.translator == nullptr) {
      lacking_.insert("the operator " + op);
      return;
    }
    if (!scope.opsets.contains(domain)) reject("the model states no opset for its {}", op);
    node.opset = scope.opsets.at(domain);
    for (const auto& [name, given] : scope.attributes_of(proto)) {
      node.attributes[name] = attribute_of(*given);
      const bool names_type = name == "to" || name.ends_with("dtype") || name == "output_datatype";
      if (names_type && given->i() != 0) has_type(given->i());
    }
    lacking_.merge(node.translator->lacking_for(node));
    model_.nodes.push_back(std::move(node));
  }

  void add_constant(const NodeProto& proto, Scope& scope) {
    const GivenAttributes given = scope.attributes_of(proto);
    if (given.size() != 1 || proto.output_size() != 1) reject("a Constant has one value");
    const NodeAttribute value = attribute_of(*given.begin()->second);
    SourcePtr source;
    if (const auto* tensor = std::get_if<SourcePtr>(&value)) {
      source = *tensor;
    } else if (const auto* whole = std::get_if<int64_t>(&value)) {
      source = known_integers({DType::i64}, {whole, 1});
    } else if (const auto* real = std::get_if<double>(&value)) {
      source = known_reals({DType::f32}, {real, 1});
    } else if (const auto* wholes = std::get_if<std::vector<int64_t>>(&value)) {
      source = known_integers({DType::i64, {std::ssize(*wholes)}}, *wholes);
    } else if (const auto* reals = std::get_if<std::vector<double>>(&value)) {
      source = known_reals({DType::f32, {std::ssize(*reals)}}, *reals);
    } else {
      lacking_.insert("Constant with " + given.begin()->first);
    }
    define(proto.output(0), scope, source);
  }

  void add_call(const NodeProto& call, const Function& function, Scope& scope) {
    const schema::FunctionProto& body = *function.proto;
    if (call.input_size() > body.input_size() || call.output_size() > body.output_size()) {
      reject("a call of {} has too many inputs or outputs", body.name());
    }
    GivenAttributes given = scope.attributes_of(call);
    for (const AttributeProto& usual : function.defaults) given.emplace(usual.name(), &usual);
    Scope inner{function.opsets, given, nullptr, scope.depth + 1};
    for (int i = 0; i < body.input_size(); ++i) {
      inner.values[body.input(i)] = i < call.input_size() ? scope.find(call.input(i)) : -1;
    }
    for (const NodeProto& node : body.node()) add_node(node, inner);
    for (int i = 0; i < call.output_size(); ++i) {
      scope.values[call.output(i)] = inner.find(body.output(i));
    }
  }

  void add_branches(const NodeProto& proto, Scope& scope) {
    GivenAttributes given = scope.attributes_of(proto);
    const int condition = proto.input_size() == 1 ? scope.find(proto.input(0)) : -1;
    if (condition < 0 || given["then_branch"] == nullptr || given["else_branch"] == nullptr) {
      reject("an If needs a condition and two branches");
    }
    // A branch must not see the names of the results.
    Scope results{scope.opsets, scope.attributes};
    std::vector<int> outputs;
    for (const std::string& name : proto.output()) outputs.push_back(define(name, results));

    const int test = position();
    model_.nodes.push_back({.name = proto.name(), .inputs = {used(condition)}});
    add_branch(given["then_branch"]->g(), outputs, scope);
    const int skip = position();
    model_.nodes.emplace_back();
    model_.nodes[test].jump_to = position();
    add_branch(given["else_branch"]->g(), outputs, scope);
    model_.nodes[skip].jump_to = position();
    for (const auto& [name, value] : results.values) scope.values[name] = value;
  }

  void add_branch(const GraphProto& graph, const std::vector<int>& outputs, const Scope& outer) {
    if (graph.output_size() != std::ssize(outputs)) {
      reject("an If's branches must give its outputs");
    }
    Scope scope{outer.opsets, outer.attributes, &outer, outer.depth + 1};
    add_initialisers(graph, scope);
    for (const NodeProto& node : graph.node()) add_node(node, scope);
    for (int i = 0; i < graph.output_size(); ++i) {
      const int result = used(scope.find(graph.output(i).name()));
      if (result < 0) reject("a branch's output has no name");
      model_.nodes.push_back(
          {.translator = find_translator("Identity"), .inputs = {result}, .outputs = {outputs[i]}});
    }
  }

  const schema::ModelProto& proto_;
  TensorReader tensors_;
  Opsets opsets_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, Function> functions_;
  Model model_;
  std::set<std::string> lacking_;
  int nodes_met_ = 0;
};

Model read_stored(const StoredBytes& stored, const std::optional<std::filesystem::path>& file) {
  const auto bytes = stored.mapped();
  ParsedModel parsed;
  parse_model(*bytes, parsed);
  return ModelReader(parsed.proto, {parsed, stored, bytes->data(), file}).read();
}

}  // namespace

Model read_model(const std::filesystem::path& file) {
  const auto stored = std::make_shared<StoredBytes>(file);
  try {
    return read_stored(*stored, file);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", file.string(), error.what());
  }
}

Model read_model_bytes(std::string bytes) {
  return read_stored(*std::make_shared<StoredBytes>(std::move(bytes)), std::nullopt);
}

}  // namespace kingpost::onnx
