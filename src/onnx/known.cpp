#include "onnx/known.h"

#include <cstring>

#include "base/dtype.h"
#include "base/error.h"
#include "base/generated.h"
#include "base/view.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "ops/primitives/view.h"
#include "ops/reference/call.h"

namespace kingpost::onnx {
namespace {

class HeldSource final : public Source {
 public:
  HeldSource(const TensorType& type, std::string bytes) : Source(type), bytes_(std::move(bytes)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t size = element_size(type().dtype);
    if (count > 0) std::memcpy(out, bytes_.data() + first * size, count * size);
  }

 private:
  std::string bytes_;
};

class OneThread final : public Parallel {
 public:
  int threads() const override { return 1; }
  void for_each(int64_t count, LoopBody body) override {
    for (int64_t item = 0; item < count; ++item) body(item, 0);
  }
};

/// A view keeps every bit, where a reference would refuse the largest integers.
SourcePtr viewed(const ViewOp& view, const Source& x) {
  const TensorType& type = view.outputs().front();
  const std::string elements = bytes_in(x);
  std::string bytes(byte_size(type), '\0');
  if (bytes.empty()) return known_tensor(type, bytes);
  const char* first = elements.data() + view.layout().offset * element_size(type.dtype);
  gather({first, type, view.layout().strides}, 0, element_count(type.shape), bytes.data());
  return known_tensor(type, std::move(bytes));
}

void evaluate_node(const GraphData::Node& node, std::vector<SourcePtr>& sources) {
  if (const auto* view = dynamic_cast<const ViewOp*>(node.op.get())) {
    sources[node.outputs.front()] = viewed(*view, *sources[node.inputs.front()]);
    return;
  }
  OneThread thread;
  ReferenceCall call{thread};
  for (const int input : node.inputs) {
    call.inputs.push_back(input < 0
                              ? ReferenceOperand{}
                              : ReferenceOperand{sources[input]->type(), sources[input].get()});
  }
  const std::vector<TensorType>& types = node.op->outputs();
  std::vector<ReferenceTensor> results;
  results.reserve(types.size());
  int64_t elements = 0;
  for (const TensorType& type : types) {
    elements += element_count(type.shape);
    call.outputs.push_back(&results.emplace_back(element_count(type.shape)));
  }
  if (elements > 0) node.op->reference(call);
  for (std::size_t i = 0; i < types.size(); ++i) {
    const std::span<const double> values(results[i].values(), element_count(types[i].shape));
    if (is_integer(types[i].dtype)) std::ranges::for_each(values, require_exact_integer);
    sources[node.outputs[i]] = known_reals(types[i], values);
  }
}

}  // namespace

SourcePtr known_tensor(const TensorType& type, std::string bytes) {
  SourcePtr held = std::make_shared<HeldSource>(type, std::move(bytes));
  if (element_count(type.shape) != 1) return held;
  return std::make_shared<Progression>(
      type, is_integer(type.dtype) ? Number(integers_in(*held)[0]) : Number(reals_in(*held)[0]));
}

SourcePtr known_integers(const TensorType& type, std::span<const int64_t> elements) {
  const int64_t size = element_size(type.dtype);
  std::string bytes(byte_size(type), '\0');
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    std::memcpy(bytes.data() + i * size, &elements[i], size);  // The low bytes come first.
  }
  return known_tensor(type, std::move(bytes));
}

SourcePtr known_reals(const TensorType& type, std::span<const double> elements) {
  if (is_integer(type.dtype)) {
    std::vector<int64_t> integers(elements.size());
    std::ranges::transform(elements, integers.begin(), truncated);
    return known_integers(type, integers);
  }
  const std::vector<float> floats(elements.begin(), elements.end());
  std::string bytes(byte_size(type), '\0');
  from_floats(floats.data(), std::ssize(floats), type.dtype, bytes.data());
  return known_tensor(type, std::move(bytes));
}

std::string bytes_in(const Source& source) {
  std::string bytes(byte_size(source.type()), '\0');
  source.read(0, element_count(source.type().shape), bytes.data());
  return bytes;
}

std::vector<int64_t> integers_in(const Source& source) {
  std::vector<int64_t> integers(element_count(source.type().shape));
  if (source.type().dtype == DType::i64) {
    source.read(0, std::ssize(integers), integers.data());
  } else {
    std::ranges::transform(reals_in(source), integers.begin(), truncated);
  }
  return integers;
}

std::vector<double> reals_in(const Source& source) {
  std::vector<double> reals(element_count(source.type().shape));
  to_doubles(bytes_in(source).data(), source.type().dtype, std::ssize(reals), reals.data());
  return reals;
}

std::optional<std::vector<SourcePtr>> evaluate_small(const Graph& graph) {
  constexpr int64_t most_elements = 256;
  const GraphData& data = Access::data(graph);
  std::vector<SourcePtr> sources;
  for (const GraphData::ValueInfo& value : data.values) {
    if (element_count(value.type.shape) > most_elements) return std::nullopt;
    sources.push_back(value.constant);
  }
  try {
    for (const GraphData::Node& node : data.nodes) evaluate_node(node, sources);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    return std::nullopt;  // An integer is too large for f64.
  }
  return sources;
}

}  // namespace kingpost::onnx
