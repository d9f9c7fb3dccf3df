// Copies of floats that move elements without arithmetic: plain ones, and transposes. A transpose
// goes by square blocks that fit L1 together with their image, so that whole lines are read and
// written.
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::cpu {
namespace {

class Copy final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    if (!task.is_copy() || !is_float(task.output().dtype)) return Fit::none;
    Dims shape = task.output().shape;
    Dims strides = task.operands[0].strides;
    if (!is_permutation(shape, strides)) return Fit::none;
    merge_axes(shape, strides);
    // Rows that only change places are a chain's work.
    return fit_if(strides.rank() == 1 || strides[-1] != 1);
  }

  Copy(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        dtype_(task.operands[0].type.dtype),
        shape_(task.operands[0].type.shape),
        from_strides_(task.operands[0].strides),
        total_(element_count(shape_)),
        stream_(cpu.should_stream(bytes_moved(task))) {
    merge_axes(shape_, from_strides_);
    if (from_strides_[-1] != 1) {
      across_ = static_cast<int>(std::ranges::find(from_strides_, 1) - from_strides_.begin());
    }
    if (!transposes()) {
      items_ = cpu.items_for(static_cast<double>(total_) / 8, ceil_div(total_, cache_line));
      return;
    }
    to_strides_ = dense_strides(shape_);
    blocks_ = shape_;
    for (const int axis : {across_, -1}) blocks_[axis] = ceil_div(shape_[axis], block);
    items_ = cpu.items_for(static_cast<double>(total_) / 2, element_count(blocks_));
  }

  std::string describe() const override {
    return fmt::format("{} in {} items", transposes() ? "blocked transpose" : "one pass", items_);
  }

  void enqueue(const Launch& launch) override {
    const In from{pointer(launch.operands[0]), dtype_};
    const Out to{pointer(launch.outputs[0]), dtype_, stream_};
    for_each(items_, [&](int64_t item, int) {
      if (transposes()) return transpose(from, to, even_part(element_count(blocks_), items_, item));
      const Range range = even_part(total_, items_, item, cache_line);
      routines_.convert(from + range.begin, to + range.begin, range.size());
      if (stream_) finish_streaming();
    });
  }

 private:
  static constexpr int64_t block = 64;

  bool transposes() const { return across_ >= 0 && across_ < from_strides_.rank(); }

  void transpose(In from, Out to, Range blocks) const {
    for (int64_t position = blocks.begin; position < blocks.end; ++position) {
      Dims index = unravel(position, blocks_);
      for (const int axis : {across_, -1}) index[axis] *= block;
      int64_t source = 0;
      int64_t target = 0;
      for (int axis = 0; axis < shape_.rank(); ++axis) {
        source += index[axis] * from_strides_[axis];
        target += index[axis] * to_strides_[axis];
      }
      routines_.transpose(from + source, from_strides_[-1], std::min(block, shape_[-1] - index[-1]),
                          std::min(block, shape_[across_] - index[across_]), to + target,
                          to_strides_[across_]);
    }
  }

  DType dtype_;
  Dims shape_, from_strides_;
  int64_t total_;
  bool stream_;
  int across_ = -1;  ///< The axis along which the source is consecutive, if it is not the last.
  Dims to_strides_;
  Dims blocks_;
  int64_t items_ = 1;
};

}  // namespace

KernelEntry copy_kernel() { return KernelEntry::of<Copy>("copy"); }

}  // namespace kingpost::cpu
