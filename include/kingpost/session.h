// ONNX models. docs/onnx.md describes them. Link with kingpost::onnx.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kingpost/context.h"
#include "kingpost/program.h"
#include "kingpost/tensor.h"

namespace kingpost {

/// An input or output, as the model declares it.
struct ModelPort {
  /// A number, or the name of a size that each run chooses. The name may be empty.
  using Size = std::variant<std::int64_t, std::string>;

  std::string name;
  DType dtype = DType::f32;
  /// Empty if not even the rank is declared.
  std::optional<std::vector<Size>> shape{};
};

/// Dense elements, and a share in their memory.
struct Tensor {
  TensorType type{};
  std::shared_ptr<std::byte> data{};

  View view() const { return {data.get(), type}; }
};

struct SessionOptions {
  /// Without one, the session makes its own.
  std::optional<Context> context{};
  Math math = Math::exact;
  Weights weights = Weights::stored;
};

/// An ONNX model, with the plans for the sizes at which it has lately run.
class InferenceSession {
 public:
  using Feed = std::map<std::string, ConstView, std::less<>>;

  /// Throws `unsupported`, with all that is missing, for a model that kingpost cannot run. Weights
  /// are read from the file as they are packed, so it may be deleted but not overwritten.
  explicit InferenceSession(const std::filesystem::path& file, const SessionOptions& options = {});
  /// From a file's contents, which the session keeps.
  static InferenceSession from_bytes(std::string bytes, const SessionOptions& options = {});

  InferenceSession(InferenceSession&&) noexcept;
  InferenceSession& operator=(InferenceSession&&) noexcept;
  ~InferenceSession();

  const std::vector<ModelPort>& inputs() const;
  const std::vector<ModelPort>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;

  /// The outputs of these names, or all if there are none. Runs take turns. On the processor,
  /// `between_steps` is called between two kernels, and may stop the run by throwing.
  std::vector<Tensor> run(const std::vector<std::string>& output_names, const Feed& feed,
                          const std::function<void()>& between_steps = {});

  /// The steps of the last run, for a person to read.
  std::string explain() const;

 private:
  class State;
  explicit InferenceSession(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace kingpost
