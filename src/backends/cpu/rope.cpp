// RoPE in one pass. The tensor is seen as [outer][axis][inner]. Each run of pairs is either a whole
// row, if the axis is the last, or two rows of `inner` elements.
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/reader.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/rope.h"

namespace kingpost::cpu {
namespace {

class Rope final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<RopeOp>(task);
  }

  Rope(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        x_(input_slot(task, 0)),
        neighbours_(task.main<RopeOp>()->neighbours()),
        one_table_(input_slot(task, 2).operand < 0),
        stream_(cpu.should_stream(bytes_moved(task))) {
    const int axis = task.main<RopeOp>()->axis();
    Dims shape = task.output().shape;
    half_ = shape[axis] / 2;
    inner_ = element_count(slice(shape, axis + 1, shape.rank()));
    pairs_ = element_count(shape) / 2;
    items_ = cpu.items_for(static_cast<double>(pairs_), ceil_div(pairs_, cache_line));
    if (!one_table_) shape[axis] = half_;
    cos_ = Reader(task, input_slot(task, 1).operand, shape);
    sin_ = one_table_ ? cos_ : Reader(task, input_slot(task, 2).operand, shape);
  }

  std::string describe() const override {
    return fmt::format("one {}pass in {} items", stream_ ? "streaming " : "", items_);
  }

  void enqueue(const Launch& launch) override {
    const int64_t run = inner_ == 1 ? half_ : inner_;
    for_each(items_, [&](int64_t item, int) {
      const Range range = even_part(pairs_, items_, item, cache_line);
      for (int64_t pair = range.begin; pair < range.end;) {
        const int64_t count = std::min({range.end - pair, run - pair % run, block});
        rotate(launch, pair, count);
        pair += count;
      }
      if (stream_) finish_streaming();
    });
  }

 private:
  /// The most pairs whose tables are gathered at once.
  static constexpr int64_t block = 1024;

  void rotate(const Launch& launch, int64_t pair, int64_t count) const {
    // Where the pair's first element is if pairs are neighbours, and if they are in halves.
    const int64_t as_neighbour = pair + pair / inner_ * inner_;
    const int64_t as_half = pair + pair / (half_ * inner_) * (half_ * inner_);
    const int64_t first = neighbours_ ? as_neighbour : as_half;
    const int64_t distance = neighbours_ ? inner_ : half_ * inner_;

    Rotation rotation;
    rotation.pairs = count;
    rotation.p = x_.in(launch) + first;
    const Out out{pointer(launch.outputs[0]), x_.dtype, stream_};
    rotation.new_p = out.in_runs_of(inner_ == 1 ? 2 * half_ : inner_) + first;
    if (!neighbours_ || inner_ != 1) {
      rotation.q = rotation.p + distance;
      rotation.new_q = rotation.new_p + distance;
    }
    std::array<float, 2 * block> tables;
    if (one_table_ && inner_ == 1) {
      rotation.cos = cos_.read(launch, as_neighbour, 2 * count, tables.data());
    } else {
      rotation.cos = cos_.read(launch, one_table_ ? as_neighbour : pair, count, tables.data());
      rotation.sin = sin_.read(launch, one_table_ ? as_neighbour + inner_ : pair, count,
                               tables.data() + block);
    }
    routines_.rotate(rotation);
  }

  Slot x_;
  bool neighbours_, one_table_, stream_;
  Reader cos_, sin_;
  int64_t half_ = 0, inner_ = 0, pairs_ = 0, items_ = 0;
};

}  // namespace

KernelEntry rope_kernel() { return KernelEntry::of<Rope>("rope"); }

}  // namespace kingpost::cpu
