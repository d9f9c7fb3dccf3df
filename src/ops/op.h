// What an operator means, apart from any kernel: its attributes, shape rule, cost and reference.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "kingpost/graph.h"

namespace kingpost {

struct ReferenceCall;

/// One entry for each input that the operator can take; an optional one that is left out is empty.
using InputTypes = std::vector<std::optional<TensorType>>;

/// The fastest multiplications that can give an operator's result, whose rate is its ceiling.
enum class Arithmetic : std::uint8_t { f32, bf16, int8 };

constexpr Arithmetic product_arithmetic(DType a, DType b) {
  return a == DType::bf16 && b == DType::bf16 ? Arithmetic::bf16 : Arithmetic::f32;
}

/// An operator applied to inputs of known types. Its constructor checks them and the attributes,
/// so an Op that exists is valid. It gets the attributes with their defaults filled in.
class Op {
 public:
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  const std::string& name() const { return name_; }
  const InputTypes& inputs() const { return inputs_; }
  /// An input that is required, or known to be there.
  const TensorType& input(std::size_t index) const { return inputs_.at(index).value(); }
  const std::vector<TensorType>& outputs() const { return outputs_; }

  /// Every attribute with its default filled in, in a form that `make_op` accepts.
  virtual Attributes attributes() const { return given_; }

  /// Whether it runs as its decomposition, unless the back end has a kernel for it.
  virtual bool is_composite() const { return false; }

  /// The arithmetic that any implementation must do, counting a multiply-add as two.
  virtual int64_t flops() const = 0;
  virtual Arithmetic arithmetic() const { return Arithmetic::f32; }

  /// Computes the outputs in f64, each element with the error that an honest kernel may have.
  virtual void reference(ReferenceCall& call) const = 0;
  /// Whether the reference's output may overwrite an input of as many elements.
  virtual bool reference_in_place() const { return false; }
  /// About how many bytes the reference needs beside its inputs and outputs. It is a real number
  /// because it may be absurdly large.
  virtual double reference_scratch(int /*threads*/) const { return 0; }

 protected:
  Op(std::string_view name, InputTypes inputs, Attributes attributes = {})
      : name_(name), inputs_(std::move(inputs)), given_(std::move(attributes)) {}

  void add_output(const TensorType& type) { outputs_.push_back(type); }

 private:
  std::string name_;
  InputTypes inputs_;
  Attributes given_;
  std::vector<TensorType> outputs_;
};

using OpPtr = std::shared_ptr<const Op>;

/// Throws `unsupported` for an unknown name, and `invalid_argument` for bad inputs or attributes.
/// Optional inputs at the end may be missing from `inputs`.
OpPtr make_op(std::string_view name, InputTypes inputs, const Attributes& attributes);

}  // namespace kingpost
