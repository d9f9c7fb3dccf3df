#include "backends/cpu/matmul/problem.h"

#include "base/shape.h"
#include "ops/model_parts/mxfp4.h"
#include "ops/primitives/matmul.h"

namespace kingpost::cpu {
namespace {

/// Empty unless the call is a matmul, or a product of floats with a dense MXFP4 matrix.
std::optional<MatmulGeometry> geometry_of(const Task& task, const Call& call) {
  if (const auto* op = dynamic_cast<const MatmulOp*>(call.op.get())) return op->geometry();
  const auto* op = dynamic_cast<const MatmulMxfp4Op*>(call.op.get());
  if (op == nullptr || op->a_is_quantized() ||
      !reads_dense(task, {call.op, {call.inputs[2], call.inputs[3]}})) {
    return std::nullopt;
  }
  const Dims& shape = op->inputs()[0]->shape;
  MatmulGeometry geometry;
  geometry.batch = slice(shape, 0, std::max(shape.rank() - 2, 0));
  geometry.rows = shape.rank() > 1 ? shape[-2] : 1;
  geometry.columns = op->columns();
  geometry.depth = op->depth();
  return geometry;
}

Factor make_mxfp4_factor(const Task& task, const Call& call, const MatmulGeometry& geometry) {
  Factor factor;
  factor.slot = Slot(task, call.inputs[2]);
  factor.batch_strides = broadcast_strides({}, {}, geometry.batch);
  factor.outer_stride = geometry.depth;
  factor.depth_stride = 1;
  factor.mxfp4 = {factor.slot, Slot(task, call.inputs[3]), geometry.columns,
                  geometry.depth / mxfp4_block};
  return factor;
}

/// Input `side` of a call, which is dense if an earlier stage computes it.
Factor make_factor(const Task& task, const Call& call, int side, const MatmulGeometry& geometry) {
  if (side == 1 && dynamic_cast<const MatmulMxfp4Op*>(call.op.get()) != nullptr) {
    return make_mxfp4_factor(task, call, geometry);
  }
  const int operand = call.inputs[side];
  const Dims shape = call.op->inputs()[side].value().shape;
  const Dims strides = operand < 0 ? dense_strides(shape) : task.operands[operand].strides;
  const int leading = std::max(shape.rank() - 2, 0);
  Factor factor;
  factor.slot = Slot(task, operand);
  factor.batch_strides =
      broadcast_strides(slice(shape, 0, leading), slice(strides, 0, leading), geometry.batch);
  factor.depth_stride = strides[-1];
  if (shape.rank() > 1) {
    factor.outer_stride = strides[-2];
    const bool depth_is_last = side == 0 ? !geometry.transpose_a : geometry.transpose_b;
    if (!depth_is_last) std::swap(factor.outer_stride, factor.depth_stride);
  }
  factor.is_read_once = operand >= 0 && count_reads(task, operand) == 1;
  if (factor.is_read_once) factor.constant = task.operands[operand].constant;
  return factor;
}

/// Gives an axis that is never stepped along whichever stride lets the matrix be read in order.
bool make_readable(Factor& factor, int64_t outer, int64_t depth) {
  if (depth == 0 || (depth == 1 && factor.outer_stride != 1)) factor.depth_stride = 1;
  if (outer == 1) factor.outer_stride = factor.depth_stride == 1 ? depth : 1;
  return factor.depth_stride == 1 || factor.outer_stride == 1;
}

bool are_twins(const MatmulGeometry& a, const MatmulGeometry& b) {
  return a.batch == b.batch && a.rows == b.rows && a.columns == b.columns && a.depth == b.depth &&
         a.transpose_a == b.transpose_a && a.transpose_out == b.transpose_out;
}

/// A batch against one right matrix is one tall product, if its rows are evenly spaced.
void merge_batch(MatmulProblem& p) {
  if (p.batches == 1 || !std::ranges::all_of(p.rights, &Factor::is_shared)) return;
  Dims shape = p.batch;
  Dims strides = p.left.batch_strides;
  shape.push_back(p.rows);
  strides.push_back(p.left.outer_stride);
  merge_axes(shape, strides);
  if (shape.rank() != 1 || (p.left.depth_stride != 1 && strides[0] != 1)) return;
  p.rows = shape[0];
  p.left.outer_stride = strides[0];
  p.batches = 1;
  p.batch = p.left.batch_strides = {};
  for (Factor& right : p.rights) right.batch_strides = {};
}

bool add_stages(MatmulProblem& p, const Task& task, const MatmulGeometry& geometry,
                const Routines& routines) {
  const Op& op = *task.calls.front().op;
  const Dims left_shape = op.inputs()[0].value().shape;
  if (!Formula::accepts(task, task.prologue) || !Formula::accepts(task, task.epilogue) ||
      (task.before && !RowFunction::accepts(task, *task.before)) ||
      (task.after && !RowFunction::accepts(task, *task.after))) {
    return false;
  }
  if (!task.prologue.empty()) p.prologue.emplace(routines, task, task.prologue);
  if (task.before) {
    p.before.emplace(routines, task, *task.before);
    p.left.slot = Slot(task, task.before->inputs.front());
  }
  p.epilogue.emplace(routines, task, task.epilogue);
  if (task.after) p.after.emplace(routines, task, *task.after);

  // A left operand that is broadcast would be computed again for each matrix.
  const bool left_is_whole = element_count(left_shape) == p.batches * p.rows * p.depth;
  const bool left_is_plain = !geometry.transpose_a && !geometry.transpose_out;
  if (p.computes_left() && (!left_is_plain || !left_is_whole || p.depth == 0)) return false;
  return !p.after || p.after->width() == p.columns;
}

}  // namespace

bool Factor::is_shared() const {
  return std::ranges::all_of(batch_strides, [](int64_t stride) { return stride == 0; });
}

std::optional<MatmulProblem> MatmulProblem::from(const Task& task, const Routines& routines) {
  if (task.calls.empty()) return std::nullopt;
  const std::optional<MatmulGeometry> first = geometry_of(task, task.calls.front());
  if (!first) return std::nullopt;
  const MatmulGeometry& geometry = *first;
  MatmulProblem p;
  p.batch = geometry.batch;
  p.batches = element_count(p.batch);
  p.rows = geometry.rows;
  p.columns = geometry.columns;
  p.depth = geometry.depth;
  p.dtype = task.output().dtype;
  p.left = make_factor(task, task.calls.front(), 0, geometry);
  for (const Call& call : task.calls) {
    const std::optional<MatmulGeometry> own = geometry_of(task, call);
    if (!own || !are_twins(geometry, *own)) return std::nullopt;
    p.rights.push_back(make_factor(task, call, 1, *own));
  }
  if (geometry.transpose_out) {
    // The transpose of a product is the product of the transposes, in the other order.
    if (p.rights.size() != 1) return std::nullopt;
    std::swap(p.left, p.rights.front());
    std::swap(p.rows, p.columns);
  }
  if (!make_readable(p.left, p.rows, p.depth)) return std::nullopt;
  for (Factor& right : p.rights) {
    if (!make_readable(right, p.columns, p.depth)) return std::nullopt;
  }
  if (!add_stages(p, task, geometry, routines)) return std::nullopt;
  merge_batch(p);
  // A left operand that is computed may be rounded to the type that the graph gives it.
  p.has_pairs = routines.has_pairs && task.calls.front().op->inputs()[0]->dtype == DType::bf16 &&
                std::ranges::all_of(
                    p.rights, [](const Factor& right) { return right.slot.dtype == DType::bf16; });
  return p;
}

Pairs MatmulProblem::pairing(const Routines& routines, const Product& product,
                             float least_b) const {
  if (!has_pairs) return Pairs::none;
  // The last strip is padded with zeros.
  const int64_t padded = round_up(product.rows, routines.tile_rows);
  return pairing_for(least_in_groups(routines, product.a, padded, product.depth, routines.tile_rows,
                                     product.a_strip),
                     least_b);
}

bool MatmulProblem::is_only_right(int operand) const {
  return std::ranges::any_of(rights, [&](const Factor& right) {
    return right.is_read_once && right.slot.operand == operand;
  });
}

In MatmulProblem::matrix(const Launch& launch, const Factor& factor, int64_t index) const {
  return factor.slot.in(launch) + offset_of(index, batch, factor.batch_strides);
}

Strided MatmulProblem::strided(const Launch& launch, const Factor& factor, int64_t index) const {
  return {matrix(launch, factor, index), factor.outer_stride, factor.depth_stride, has_pairs,
          depth};
}

void MatmulProblem::read_left_row(const Routines& routines, const Launch& launch, int64_t index,
                                  int64_t row, float* out) const {
  if (prologue) prologue->evaluate(launch, (index * rows + row) * depth, depth, {}, {out});
  const In x = prologue ? In{out} : matrix(launch, left, index) + row * left.outer_stride;
  if (before) {
    before->apply(launch, x, out, {out});
  } else if (!prologue) {
    routines.convert(x, {out}, depth);
  }
}

}  // namespace kingpost::cpu
