#include "support/trial.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "harness/inputs/generator.h"
#include "runtime/thread_pool.h"

namespace kingpost::testing {
namespace {

class LiteralSource final : public Source {
 public:
  LiteralSource(const TensorType& type, const Floats& values)
      : Source(type), bytes_(encode(values, type.dtype)) {
    if (std::ssize(values) != element_count(type.shape)) {
      reject("{} values do not fill {}", values.size(), to_string(type));
    }
  }

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t size = element_size(type().dtype);
    std::copy_n(bytes_.data() + first * size, count * size, static_cast<std::byte*>(out));
  }

 private:
  std::vector<std::byte> bytes_;
};

Floats read_whole(const Source& source) {
  std::vector<std::byte> bytes(byte_size(source.type()));
  source.read(0, element_count(source.type().shape), bytes.data());
  return decode(bytes.data(), source.type());
}

std::string attribute_text(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
          return to_string(Dims(value));
        } else {
          return fmt::format("{}", value);
        }
      },
      attribute);
}

std::string node_text(const GraphData& graph, const GraphData::Node& node) {
  std::string text = node.op->name();
  for (const int input : node.inputs) text += " " + (input < 0 ? "-" : graph.values[input].name);
  for (const auto& [name, value] : node.op->attributes()) {
    text += fmt::format(" {}={}", name, attribute_text(value));
  }
  return text;
}

}  // namespace

std::vector<std::byte> encode(const Floats& values, DType dtype) {
  std::vector<std::byte> bytes(values.size() * element_size(dtype));
  from_floats(values.data(), std::ssize(values), dtype, bytes.data());
  return bytes;
}

Floats decode(const void* elements, const TensorType& type) {
  std::vector<double> wide(element_count(type.shape));
  to_doubles(elements, type.dtype, std::ssize(wide), wide.data());
  return {wide.begin(), wide.end()};
}

float stored_as(DType dtype, float value) {
  if (dtype == DType::f16) return f16_to_float(float_to_f16(value));
  return dtype == DType::bf16 ? bf16_to_float(float_to_bf16(value)) : value;
}

Value Trial::declare(const SourcePtr& source, bool constant) {
  const std::string name = fmt::format("%{}", Access::data(graph_).values.size());
  if (constant) return graph_.constant(name, source);
  sources_.push_back(source);
  return graph_.input(name, source->type());
}

Value Trial::input(const TensorType& type, const Recipe& recipe, bool constant) {
  const std::uint64_t key = seed_ * 1000 + Access::data(graph_).values.size();
  return declare(generated_source(type, recipe, key), constant);
}

Value Trial::literal(const TensorType& type, const Floats& values, bool constant) {
  return declare(std::make_shared<LiteralSource>(type, values), constant);
}

Value Trial::spoilt(const TensorType& type, int64_t position, float special, bool constant) {
  Trial other(seed_ + 1 + Access::data(graph_).values.size());
  Floats values = other.elements(other.input(type));
  values.at(position) = special;
  return literal(type, values, constant);
}

void Trial::output(const Value& value) {
  graph_.output(fmt::format("y{}", Access::data(graph_).outputs.size()), value);
}

std::vector<TensorType> Trial::output_types() const {
  const GraphData& data = Access::data(graph_);
  std::vector<TensorType> types;
  types.reserve(data.outputs.size());
  for (const GraphData::Output& output : data.outputs) {
    types.push_back(data.values[output.value].type);
  }
  return types;
}

Floats Trial::elements(const Value& value) const {
  const GraphData& data = Access::data(graph_);
  const int id = Access::id(value);
  if (data.values[id].constant) return read_whole(*data.values[id].constant);
  return read_whole(*sources_.at(std::ranges::find(data.inputs, id) - data.inputs.begin()));
}

std::string Trial::describe() const {
  const GraphData& data = Access::data(graph_);
  std::string text;
  for (const GraphData::ValueInfo& value : data.values) {
    const std::string origin = value.producer >= 0 ? node_text(data, data.nodes[value.producer])
                               : value.constant    ? "constant"
                                                   : "input";
    text += fmt::format("  {} {} = {}\n", value.name, to_string(value.type), origin);
  }
  for (const auto& [name, value] : data.outputs) {
    text += fmt::format("  {} = {}\n", name, data.values[value].name);
  }
  return text;
}

std::unique_ptr<Expectation> Trial::expectation(const AccuracyRule& rule, Math math) const {
  ThreadPool pool(2);
  return expect(graph_, sources_, rule, pool, math);
}

CheckReport Trial::check(const std::vector<Floats>& outputs, const AccuracyRule& rule,
                         Math math) const {
  std::vector<std::vector<std::byte>> stored;
  std::vector<ConstView> views;
  for (const TensorType& type : output_types()) {
    const Floats& values = outputs.at(views.size());
    if (std::ssize(values) != element_count(type.shape)) {
      reject("{} values do not fill {}", values.size(), to_string(type));
    }
    views.push_back({stored.emplace_back(encode(values, type.dtype)).data(), type});
  }
  ThreadPool pool(2);
  return expectation(rule, math)->check(views, pool);
}

}  // namespace kingpost::testing
