#include "backends/cpu/formula/formula.h"

#include <array>
#include <bit>

namespace kingpost::cpu {
namespace {

using TermKind = Expression::Term::Kind;

Dims strides_over(const Operand& operand, const Dims& shape) {
  return broadcast_strides(operand.type.shape, operand.strides, shape);
}

}  // namespace

bool Formula::accepts(const Task& task, const Expression& expression) {
  const auto is_readable = [&](const Expression::Term& term) {
    if (term.kind != TermKind::operand) return true;
    Dims shape = expression.shape;
    Dims strides = strides_over(task.operands[term.index], shape);
    merge_axes(shape, strides);
    return strides[-1] == 0 || strides[-1] == 1;
  };
  return expression.terms.size() + expression.kept.size() < BlockProgram::most_terms &&
         std::ranges::all_of(expression.terms, is_readable);
}

bool Formula::has_small_blocks(const Task& task, const Expression& expression) {
  Dims shape = expression.shape;
  std::vector<Dims> strides;
  strides.reserve(task.operands.size());
  for (const Operand& operand : task.operands) strides.push_back(strides_over(operand, shape));
  merge_axes(shape, strides);
  return shape.rank() > 2 && shape[-1] * shape[-2] < 1024;
}

Formula::Formula(const Routines& routines, const Task& task, const Expression& expression)
    : routines_(routines), shape_(expression.shape) {
  if (expression.empty()) return;
  std::vector<int> sinks;
  std::ranges::transform(expression.kept, std::back_inserter(sinks), &Expression::Kept::term);
  sinks.push_back(static_cast<int>(expression.terms.size()) - 1);
  for (const int source : program_.emplace(routines, expression, sinks).sources()) {
    const Expression::Term& term = expression.terms[source];
    const bool is_operand = term.kind == TermKind::operand;
    ports_.push_back({is_operand ? Port::Kind::operand : Port::Kind::result, term.index,
                      Slot(task, is_operand ? term.index : -1)});
    strides_.push_back(is_operand ? strides_over(task.operands[term.index], shape_)
                                  : dense_strides(shape_));
  }
  for (const auto& [term, output] : expression.kept) {
    ports_.push_back({Port::Kind::kept, output});
    ports_.back().slot.dtype = task.outputs[output].value().dtype;
    strides_.push_back(dense_strides(shape_));
  }
  merge_axes(shape_, strides_);
}

In Formula::dense_operand(const Launch& launch) const {
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    if (ports_[i].kind == Port::Kind::operand && is_dense(shape_, strides_[i])) {
      return ports_[i].slot.in(launch);
    }
  }
  return {};
}

void Formula::evaluate(const Launch& launch, int64_t first, int64_t count,
                       std::span<const float* const> results, Out out) const {
  if (!program_) return routines_.convert({results.front()}, out, count);

  const int rank = shape_.rank();
  const int64_t width = shape_[-1];
  const int64_t size = program_->best_size(width);
  for (int64_t done = 0; done < count;) {
    // A block is some whole rows, or a part of one. That ends on a cache line of an output that
    // streams, so that the next streams whole lines.
    const Dims index = rank == 1 ? Dims{first + done} : unravel(first + done, shape_);
    const auto skew = [&] {
      return reinterpret_cast<std::intptr_t>((out + done).data) % cache_line;
    };
    const int64_t room =
        out.stream && width > size ? size - skew() / element_size(out.dtype) : size;
    const int64_t most = std::min(room, count - done);
    const int64_t columns = std::min(width - index[-1], most);
    int64_t rows =
        columns == width && rank > 1 ? std::min(most / width, shape_[-2] - index[-2]) : 1;
    // The next block starts on a whole chunk of the tensor, if that costs few rows.
    const int64_t unit = 128 >> std::min(std::countr_zero(static_cast<std::uint64_t>(width)), 7);
    if (rows > 2 * unit && rows * width + width > size) rows -= (index[-2] + rows) & (unit - 1);
    run(launch, index, {first + done, rows, columns, columns, columns}, results, done, out + done);
    done += rows * columns;
  }
}

void Formula::evaluate(const Launch& launch, const Block& block,
                       std::span<const float* const> results, Out out) const {
  const int rank = shape_.rank();
  const bool is_matrix = program_ && (rank == 1 || (rank == 2 && shape_[1] == block.row_length));
  const int64_t together = is_matrix ? program_->best_size(block.columns) / block.columns : 0;
  for (int64_t row = 0; row < block.rows; row += std::max<int64_t>(together, 1)) {
    Block part = block;
    part.first += row * block.row_length;
    part.rows = std::min(together, block.rows - row);
    const int64_t offset = row * block.result_pitch;
    const Out to = out + row * block.row_length;
    if (together > 0) {
      run(launch, unravel(part.first, shape_), part, results, offset, to);
    } else {
      evaluate(launch, part.first, block.columns,
               std::array{results.front() + offset, results.back() + offset}, to);
    }
  }
}

void Formula::run(const Launch& launch, const Dims& index, const Block& block,
                  std::span<const float* const> results, int64_t result_offset, Out out) const {
  const int rank = shape_.rank();
  std::array<Grid, BlockProgram::most_terms> grids;  // NOLINT(*-member-init)
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = ports_[i];
    if (port.kind == Port::Kind::operand) {
      const Dims& strides = strides_[i];
      int64_t offset = 0;
      for (int axis = 0; axis < rank; ++axis) offset += index[axis] * strides[axis];
      grids[i] = grid_of(port.slot.in(launch) + offset,
                         rank > 1 ? strides[-2] : block.row_length * strides[-1], strides[-1]);
    } else if (port.kind == Port::Kind::result) {
      grids[i] = grid_of(In{results[port.index] + result_offset}, block.result_pitch);
    } else {
      grids[i] = grid_of(Out{pointer(launch.outputs[port.index]), port.slot.dtype} + block.first,
                         block.row_length);
    }
  }
  grids[ports_.size()] = grid_of(out, block.row_length);
  program_->run(grids.data(), block.rows, block.columns);
}

}  // namespace kingpost::cpu
