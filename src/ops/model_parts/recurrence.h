#pragma once

#include "ops/decomposition.h"
#include "ops/op.h"

namespace kingpost {

/// `lstm`, `gru` or `rnn`: the part of a recurrent layer that must go step by step. Where a back
/// end has no kernel for it, the steps are spelt out.
class RecurrenceOp final : public Op {
 public:
  enum class Cell : std::uint8_t { lstm, gru, tanh, relu };

  RecurrenceOp(std::string_view name, InputTypes inputs, const Attributes& attributes);

  Cell cell() const { return cell_; }
  int64_t gates() const { return cell_ == Cell::lstm ? 4 : cell_ == Cell::gru ? 3 : 1; }
  bool reverses() const { return reverses_; }
  /// The bias's place among the inputs.
  int bias_input() const { return cell_ == Cell::lstm ? 4 : 3; }

  bool is_composite() const override { return true; }
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  Cell cell_ = Cell::tanh;
  bool reverses_;
};

std::vector<Value> unrolled_recurrence(const OpCall& call);

}  // namespace kingpost
