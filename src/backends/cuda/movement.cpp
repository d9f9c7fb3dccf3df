// Plans for copies, transposes, lookups and updates.
#include "backends/cuda/movement.h"

#include <array>

#include "backends/cuda/kernels.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "ops/model_parts/lookup.h"
#include "ops/model_parts/update.h"

namespace kingpost::cuda {
namespace {

class TransposeKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    if (!task.is_copy() || element_size(task.output().dtype) > 4) return Fit::none;
    const Walk walk = walk_of(task);
    const int axis = dense_axis(walk);
    // A narrower matrix would leave most of a tile's threads idle.
    return fit_if(axis > 0, walk.sizes[0] >= 8 && walk.sizes[axis] >= 8);
  }

  TransposeKernel(const Task& task, Gpu& gpu) : from_(start_of(task, 0)) {
    const Walk walk = walk_of(task);
    const int across = dense_axis(walk);
    TransposeParams& p = transpose_.params;
    p.rows = walk.sizes[across];
    p.columns = walk.sizes[0];
    p.from_stride = walk.strides[0];
    int64_t blocks =
        ceil_div(p.rows, TransposeParams::side) * ceil_div(p.columns, TransposeParams::side);
    const auto add_axis = [&](Walk& matrices, int axis, int64_t stride) {
      matrices.sizes[matrices.rank] = walk.sizes[axis];
      matrices.strides[matrices.rank++] = stride;
    };
    int64_t to_stride = p.columns;
    for (int axis = 1; axis < walk.rank; to_stride *= walk.sizes[axis++]) {
      if (axis == across) {
        p.to_stride = to_stride;
        continue;
      }
      add_axis(p.from_matrices, axis, walk.strides[axis]);
      add_axis(p.to_matrices, axis, to_stride);
      blocks *= walk.sizes[axis];
    }
    transpose_.plan(gpu, transpose_entry(static_cast<int>(element_size(task.output().dtype))),
                    {blocks, stream_threads, TransposeParams::shared_bytes});
  }

  std::string describe() const override { return "tiles through shared memory"; }

  void enqueue(const Launch& launch) override {
    transpose_.params.from = from_.in(launch);
    transpose_.params.to = Place::output().in(launch);
    transpose_.launch();
  }

 private:
  static Walk walk_of(const Task& task) {
    return make_walk(task.output().shape, task.operands.front().strides);
  }

  Place from_;
  Launcher<TransposeParams> transpose_;
};

class MoveKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    if (task.is_copy()) return Fit::good;
    return fit_if(features_of(task) == 0 &&
                  (is_only<UpdateOp>(task) || (is_only<LookupOp>(task) && reads_dense(task))));
  }

  MoveKernel(const Task& task, Gpu& gpu) {
    const Output& out = task.output();
    const Dims& out_strides = out.strides;
    to_ = Place::output().shifted(out.offset, out.dtype);
    const auto plan_copy = [&](Place from) {
      const Operand& x = task.operands[from.index];
      from_ = from;
      move_ = plan_move(gpu, RowSplit::longest(x.type.shape, std::array{x.strides, out_strides}),
                        x.type.dtype, x.strides, out.dtype, out_strides);
    };
    if (const auto* lookup = task.main<LookupOp>()) {
      const int64_t length = lookup->row_length();
      const RowSplit split{{element_count(task.input(1).type.shape), length}, 1};
      from_ = input_place(task, 0);
      indices_ = input_place(task, 1);
      move_ = plan_move(gpu, split, task.input(0).type.dtype, {0, 1}, out.dtype, {length, 1});
      move_.params.from_stride = length;
      move_.params.last_index = lookup->rows() - 1;
    } else if (const auto* update = task.main<UpdateOp>()) {
      const int axis = update->axis();
      plan_copy(input_place(task, 1));
      position_ = input_place(task, 2);
      move_.params.to_stride = out_strides[axis];
      move_.params.last_index = out.shape[axis] - task.input(1).type.shape[axis];
    } else {
      plan_copy(start_of(task, 0));
      return;
    }
    op_ = task.calls.front().op;
    move_.params.faults = gpu.reporter_for(*op_);
  }

  std::string describe() const override { return "rows of " + std::to_string(move_.params.length); }

  void enqueue(const Launch& launch) override {
    MoveParams& p = move_.params;
    p.from.data = from_.in(launch);
    p.to.data = to_.in(launch);
    p.indices = static_cast<const std::int32_t*>(indices_.in(launch));
    p.position = static_cast<const std::int32_t*>(position_.in(launch));
    move_.launch();
  }

 private:
  OpPtr op_;
  Place from_, to_, indices_, position_;
  Launcher<MoveParams> move_;
};

}  // namespace

Launcher<MoveParams> plan_move(const Gpu& gpu, const RowSplit& split, DType from_dtype,
                               const Dims& from_strides, DType to_dtype, const Dims& to_strides) {
  Launcher<MoveParams> move;
  MoveParams& p = move.params;
  p.from = split.view(from_dtype, from_strides);
  p.to = split.view(to_dtype, to_strides);
  p.element_bytes = static_cast<int>(element_size(to_dtype));
  p.rows = split.rows();
  p.length = split.length();
  const int share = from_dtype != to_dtype ? chunk_size : MoveParams::move_bytes / p.element_bytes;
  move.plan(gpu, move_entry(), split.grid(share));
  return move;
}

KernelEntry transpose_kernel() { return KernelEntry::of<TransposeKernel>("transpose"); }
KernelEntry move_kernel() {
  return KernelEntry::of<MoveKernel>("move", feature::strided_outputs | feature::partial_outputs);
}

}  // namespace kingpost::cuda
