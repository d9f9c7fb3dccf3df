// Gathering and scattering by indices. Both walk the indices' shape a row at a time, and move whole
// rows where one index serves them.
#include "ops/primitives/indexed.h"

#include <cstring>

#include "backends/cpu/formula/grids.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

/// Calls body(Element()) with an unsigned type of this size.
template <class Body>
void with_size_of(DType dtype, const Body& body) {
  switch (element_size(dtype)) {
    case 1: return body(std::uint8_t());  // NOLINT(bugprone-branch-clone): the types differ.
    case 2: return body(std::uint16_t());
    case 4: return body(std::uint32_t());
    default: return body(std::uint64_t());
  }
}

/// Pairs each element of a tensor that has the indices' shape with its place in another.
class AlongIndices : public CpuKernel {
 protected:
  /// Some neighbouring elements of one row, as offsets and steps.
  struct Run {
    int64_t count;
    int64_t listed, listed_step;
    int64_t placed, placed_step;
    In indices;
    int64_t index_step;
  };

  AlongIndices(const Task& task, Cpu& cpu, const Dims& listed, const Dims& placed)
      : CpuKernel(cpu),
        op_(std::static_pointer_cast<const AlongIndicesOp>(task.calls.front().op)),
        shape_(op_->index_shape()),
        strides_{listed, placed,
                 broadcast_strides(task.input(1).type.shape, task.input(1).strides, shape_)},
        axis_stride_(std::exchange(strides_[1][op_->axis()], 0)),
        indices_(input_slot(task, 1)) {}

  void merge() { merge_axes(shape_, strides_); }

  /// Whether each row is a copy of one that lies together.
  bool moves_whole_rows() const {
    return strides_[0][-1] == 1 && strides_[1][-1] == 1 && strides_[2][-1] == 0;
  }

  Run run_at(const Launch& launch, int64_t position, int64_t most) const {
    const auto offset = [&](int tensor) { return offset_of(position, shape_, strides_[tensor]); };
    return {std::min(most, shape_[-1] - position % shape_[-1]),
            offset(0),
            strides_[0][-1],
            offset(1),
            strides_[1][-1],
            indices_.in(launch) + offset(2),
            strides_[2][-1]};
  }

  /// The offset of the run's element i in the tensor that the indices point into.
  int64_t place(const Run& run, int64_t i) const {
    const void* index = (run.indices + i * run.index_step).data;
    const int64_t given = indices_.dtype == DType::i32 ? *static_cast<const std::int32_t*>(index)
                                                       : *static_cast<const int64_t*>(index);
    return run.placed + i * run.placed_step + op_->place_of(given) * axis_stride_;
  }

  std::shared_ptr<const AlongIndicesOp> op_;
  Dims shape_;

 private:
  std::array<Dims, 3> strides_;
  int64_t axis_stride_;
  Slot indices_;
};

class Take final : public AlongIndices {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) { return fit_if(is_only<TakeOp>(task)); }

  Take(const Task& task, Cpu& cpu)
      : AlongIndices(task, cpu, task.output().strides, source_strides(task)),
        x_(input_slot(task, 0)),
        items_(cpu.items_for(real(element_count(shape_)),
                             ceil_div(element_count(shape_), cache_line))) {
    merge();
  }

  std::string describe() const override {
    return fmt::format("rows of {} in {} items", shape_[-1], items_);
  }

  /// Copying an embedding's table would take far longer than reading a few of its rows.
  bool reads_unaligned(int operand) const override {
    return operand == x_.operand && is_float(x_.dtype) && moves_whole_rows();
  }

  void enqueue(const Launch& launch) override {
    for_each(items_, [&](int64_t item, int /*thread*/) {
      const Range range = even_part(element_count(shape_), items_, item, cache_line);
      for (int64_t position = range.begin; position < range.end;) {
        const Run run = run_at(launch, position, range.end - position);
        take(run, x_.in(launch), Out{pointer(launch.outputs[0]), x_.dtype} + run.listed);
        position += run.count;
      }
    });
  }

 private:
  static Dims source_strides(const Task& task) {
    return broadcast_strides(task.input(0).type.shape, task.input(0).strides, task.output().shape);
  }

  void take(const Run& run, In x, Out out) const {
    if (moves_whole_rows()) {
      std::memcpy(out.data, (x + place(run, 0)).data, run.count * element_size(x.dtype));
      return;
    }
    if (run.index_step == 0) {
      return move_block(routines_, grid_of(x + place(run, 0), 0, run.placed_step),
                        grid_of(out, 0, run.listed_step), 1, run.count);
    }
    with_size_of(x.dtype, [&]<class Element>(Element /*type*/) {
      for (int64_t i = 0; i < run.count; ++i) {
        static_cast<Element*>(out.data)[i * run.listed_step] =
            static_cast<const Element*>(x.data)[place(run, i)];
      }
    });
  }

  Slot x_;
  int64_t items_;
};

/// Threads share out the axes before the operator's own, so no two write to one place.
class Put final : public AlongIndices {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if(is_only<PutOp>(task) &&
                  is_dense(task.input(0).type.shape, task.input(0).strides));
  }

  Put(const Task& task, Cpu& cpu)
      : AlongIndices(task, cpu, value_strides(task), task.output().strides),
        x_(input_slot(task, 0)),
        values_(input_slot(task, 2)),
        adds_(task.main<PutOp>()->adds()),
        slabs_(element_count(slice(shape_, 0, op_->axis()))),
        slab_size_(element_count(task.output().shape) / slabs_),
        slab_indices_(element_count(shape_) / slabs_),
        items_(cpu.items_for(real(slabs_) * real(slab_size_ / 4 + 4 * slab_indices_), slabs_)) {
    merge();
  }

  std::string describe() const override {
    return fmt::format("a copy and rows of {} in {} items", shape_[-1], items_);
  }

  void enqueue(const Launch& launch) override {
    const Out out{pointer(launch.outputs[0]), x_.dtype};
    for_each(items_, [&](int64_t item, int /*thread*/) {
      const Range slabs = even_part(slabs_, items_, item);
      routines_.convert(x_.in(launch) + slabs.begin * slab_size_, out + slabs.begin * slab_size_,
                        slabs.size() * slab_size_);
      for (int64_t position = slabs.begin * slab_indices_; position < slabs.end * slab_indices_;) {
        const Run run = run_at(launch, position, slabs.end * slab_indices_ - position);
        put(run, values_.in(launch) + run.listed, out);
        position += run.count;
      }
    });
  }

 private:
  static Dims value_strides(const Task& task) {
    return broadcast_strides(task.input(2).type.shape, task.input(2).strides,
                             task.main<PutOp>()->index_shape());
  }

  void put(const Run& run, In values, Out out) const {
    const auto each = [&]<class Element>(Element /*type*/, auto combine) {
      for (int64_t i = 0; i < run.count; ++i) {
        Element& element = static_cast<Element*>(out.data)[place(run, i)];
        element = static_cast<Element>(
            combine(element, static_cast<const Element*>(values.data)[i * run.listed_step]));
      }
    };
    if (!adds_) {
      with_size_of(out.dtype,
                   [&](auto type) { each(type, [](auto, auto value) { return value; }); });
    } else if (out.dtype == DType::f32) {
      each(float(), std::plus());
    } else if (out.dtype == DType::f16) {
      each(std::uint16_t(),
           [](auto a, auto b) { return float_to_f16(f16_to_float(a) + f16_to_float(b)); });
    } else if (out.dtype == DType::bf16) {
      each(std::uint16_t(),
           [](auto a, auto b) { return float_to_bf16(bf16_to_float(a) + bf16_to_float(b)); });
    } else {
      with_size_of(out.dtype, [&](auto type) { each(type, std::plus()); });
    }
  }

  Slot x_, values_;
  bool adds_;
  int64_t slabs_, slab_size_, slab_indices_, items_;
};

}  // namespace

KernelEntry take_kernel() {
  return KernelEntry::of<Take>("take",
                               feature::gaps | feature::any_strides | feature::strided_outputs);
}

KernelEntry put_kernel() {
  return KernelEntry::of<Put>("put", feature::gaps | feature::any_strides);
}

}  // namespace kingpost::cpu
