#include "kingpost/session.h"

#include <fmt/format.h>

#include <mutex>
#include <random>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "base/view.h"
#include "graph/access.h"
#include "onnx/planning/plans.h"

namespace kingpost {
namespace {

Tensor new_tensor(const TensorType& type) {
  const auto memory = std::make_shared<AlignedMemory>(std::max<int64_t>(byte_size(type), 1));
  return {type, {memory, memory->data()}};
}

std::string names_of(const std::vector<ModelPort>& ports) {
  std::vector<std::string_view> names;
  names.reserve(ports.size());
  for (const ModelPort& port : ports) names.push_back(port.name);
  return fmt::format("{}", fmt::join(names, ", "));
}

void check_input(const ModelPort& port, const TensorType& type) {
  if (type.dtype != port.dtype) {
    reject("run: {} is {} but must be {}", port.name, dtype_name(type.dtype),
           dtype_name(port.dtype));
  }
  const auto fits = [](const ModelPort::Size& declared, int64_t size) {
    return !std::holds_alternative<int64_t>(declared) || std::get<int64_t>(declared) == size;
  };
  if (!port.shape || std::ranges::equal(*port.shape, type.shape, fits)) return;
  std::vector<std::string> sizes;
  for (const ModelPort::Size& size : *port.shape) {
    const std::string text = std::visit([](auto& held) { return fmt::format("{}", held); }, size);
    sizes.push_back(text.empty() ? "?" : text);
  }
  reject("run: {} has the shape {} but must have [{}]", port.name, to_string(type.shape),
         fmt::join(sizes, ","));
}

/// Empty unless the model fixes every size.
std::optional<std::vector<TensorType>> fixed_types(const std::vector<ModelPort>& ports) {
  std::vector<TensorType> types;
  for (const ModelPort& port : ports) {
    if (!port.shape) return std::nullopt;
    TensorType& type = types.emplace_back(TensorType{port.dtype});
    for (const ModelPort::Size& size : *port.shape) {
      if (!std::holds_alternative<int64_t>(size)) return std::nullopt;
      type.shape.push_back(std::get<int64_t>(size));
    }
  }
  return types;
}

}  // namespace

class InferenceSession::State {
 public:
  State(onnx::Model model, const SessionOptions& options)
      : model_(std::move(model)),
        plans_(model_, options.context ? *options.context : Context(),
               {.math = options.math, .weights = options.weights}) {
    if (const auto types = fixed_types(model_.inputs)) plans_.first(*types, model_.output_values);
  }

  const onnx::Model& model() const { return model_; }

  std::vector<Tensor> run(const std::vector<std::string>& output_names, const Feed& feed,
                          const Checkpoint& checkpoint) {
    const std::vector<int> outputs = output_values(output_names);
    const std::vector<ConstView> inputs = input_views(feed);
    Held held;
    std::vector<TensorType> types;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      held[model_.input_values[i]].view = inputs[i];
      types.push_back(inputs[i].type);
    }
    const std::lock_guard turn(running_);
    std::vector<onnx::PlanPtr> path{plans_.first(types, outputs)};
    for (;;) {
      onnx::Plan& plan = *path.back();
      std::vector<Tensor> results = run_stage(plan, held, checkpoint);
      if (!plan.question) {
        last_path_ = std::move(path);
        return results;
      }
      for (std::size_t i = 0; i < results.size(); ++i) {
        held[plan.writes[i].first] = {results[i].view(), results[i].data};
      }
      std::erase_if(held, [&](const auto& each) { return !plan.end.slots.contains(each.first); });
      const ConstView& asked = held.at(*plan.question).view;
      std::string answer(byte_size(asked.type), '\0');
      gather(asked, 0, element_count(asked.type.shape), answer.data());
      path.push_back(plans_.next(plan, answer, outputs));
    }
  }

  std::string explain() {
    const std::lock_guard turn(running_);
    std::string text;
    for (std::size_t i = 0; i < last_path_.size(); ++i) {
      const onnx::Plan& plan = *last_path_[i];
      if (plan.program) text += plan.program->explain();
      if (!plan.question) continue;
      text += fmt::format("stage {} ends, since a shape in '{}' depends on data\n", i + 1,
                          model_.nodes[plan.end.position].name);
    }
    return text;
  }

 private:
  struct HeldTensor {
    ConstView view;
    std::shared_ptr<std::byte> owner;  ///< Null for an input.
  };
  using Held = std::map<int, HeldTensor>;

  std::vector<int> output_values(const std::vector<std::string>& names) const {
    std::vector<int> values;
    for (const std::string& name : names) {
      const auto port = std::ranges::find(model_.outputs, name, &ModelPort::name);
      if (port == model_.outputs.end()) {
        reject("run: the model has no output '{}'; it has {}", name, names_of(model_.outputs));
      }
      values.push_back(model_.output_values[port - model_.outputs.begin()]);
    }
    return names.empty() ? model_.output_values : values;
  }

  std::vector<ConstView> input_views(const Feed& feed) const {
    for (const auto& [name, view] : feed) {
      if (std::ranges::count(model_.inputs, name, &ModelPort::name) != 0) continue;
      reject("run: the model has no input '{}'; it has {}", name, names_of(model_.inputs));
    }
    std::vector<ConstView> views;
    for (const ModelPort& port : model_.inputs) {
      const auto given = feed.find(port.name);
      if (given == feed.end()) reject("run: the input {} is missing", port.name);
      check_input(port, given->second.type);
      check_view(given->second, port.name);
      views.push_back(given->second);
    }
    return views;
  }

  std::vector<Tensor> run_stage(onnx::Plan& plan, const Held& held, const Checkpoint& checkpoint) {
    std::vector<Tensor> results;
    if (!plan.program) return results;
    std::vector<Tensor> noises;
    std::vector<ConstView> inputs;
    for (const auto& read : plan.reads) {
      const int* value = std::get_if<int>(&read);
      inputs.push_back(value != nullptr
                           ? held.at(*value).view
                           : noises.emplace_back(draw(std::get<onnx::Noise>(read))).view());
    }
    std::vector<View> outputs;
    for (const auto& [value, type] : plan.writes) {
      outputs.push_back(results.emplace_back(new_tensor(type)).view());
    }
    Access::run(*plan.program, inputs, outputs, checkpoint);
    return results;
  }

  Tensor draw(const onnx::Noise& noise) {
    const auto [place, is_new] = engines_.try_emplace(noise.node);
    std::mt19937_64& engine = place->second;
    if (is_new) {
      const auto seed = noise.node->attributes.find("seed");
      const bool is_seeded =
          seed != noise.node->attributes.end() && std::holds_alternative<double>(seed->second);
      engine.seed(is_seeded ? std::hash<double>()(std::get<double>(seed->second))
                            : std::random_device()());
    }
    Tensor tensor = new_tensor(noise.type);
    const auto fill = [&](auto distribution) {
      std::generate_n(reinterpret_cast<float*>(tensor.data.get()), element_count(noise.type.shape),
                      [&] { return distribution(engine); });
    };
    noise.is_normal ? fill(std::normal_distribution<float>())
                    : fill(std::uniform_real_distribution<float>());
    return tensor;
  }

  const onnx::Model model_;
  std::mutex running_;
  onnx::Plans plans_;
  std::vector<onnx::PlanPtr> last_path_;
  std::map<const onnx::Node*, std::mt19937_64> engines_;
};

InferenceSession::InferenceSession(std::unique_ptr<State> state) : state_(std::move(state)) {}

InferenceSession::InferenceSession(const std::filesystem::path& file, const SessionOptions& options)
    : InferenceSession(std::make_unique<State>(onnx::read_model(file), options)) {}

InferenceSession InferenceSession::from_bytes(std::string bytes, const SessionOptions& options) {
  return InferenceSession(
      std::make_unique<State>(onnx::read_model_bytes(std::move(bytes)), options));
}

InferenceSession::InferenceSession(InferenceSession&&) noexcept = default;
InferenceSession& InferenceSession::operator=(InferenceSession&&) noexcept = default;
InferenceSession::~InferenceSession() = default;

InferenceSession::State& InferenceSession::state() const {
  if (!state_) reject("this InferenceSession has been moved from");
  return *state_;
}

const std::vector<ModelPort>& InferenceSession::inputs() const { return state().model().inputs; }
const std::vector<ModelPort>& InferenceSession::outputs() const { return state().model().outputs; }

const std::map<std::string, std::string>& InferenceSession::metadata() const {
  return state().model().metadata;
}

std::vector<Tensor> InferenceSession::run(const std::vector<std::string>& output_names,
                                          const Feed& feed,
                                          const std::function<void()>& between_steps) {
  return state().run(output_names, feed, between_steps);
}

std::string InferenceSession::explain() const { return state().explain(); }

}  // namespace kingpost
