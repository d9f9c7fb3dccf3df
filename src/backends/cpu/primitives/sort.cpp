// Sorting and top-k. Each element becomes an unsigned key that orders as it should, with its place
// beside it to break ties. A few of many are found with a heap.
#include <bit>
#include <cmath>

#include "backends/cpu/formula/grids.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "ops/primitives/reduce.h"

namespace kingpost::cpu {
namespace {

struct Ranked {
  std::uint64_t key;
  int64_t place;

  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : place < other.place;
  }
};

std::uint64_t ordered_key(int64_t value) {
  return static_cast<std::uint64_t>(value) ^ (1ULL << 63);
}

/// Both zeros have one key, and NaN has the greatest.
std::uint64_t ordered_key(float value) {
  const int64_t size = std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
  return ordered_key(std::isnan(value) ? INT64_MAX : value < 0 ? -size : size);
}

class Sort final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<TopKOp>(task);
  }

  Sort(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        x_(input_slot(task, 0)),
        lines_(task.input(0).type.shape, task.main<TopKOp>()->axis()),
        k_(task.main<TopKOp>()->k()),
        flip_(task.main<TopKOp>()->largest() ? ~std::uint64_t{0} : 0),
        stores_values_(task.outputs[0].has_value()),
        stores_places_(task.outputs[1].has_value()),
        elements_(thread_areas(checked_mul(2, lines_.length))),
        ranks_(thread_areas(checked_mul(4, lines_.length))) {}

  std::string describe() const override {
    return fmt::format("{} of each of {} lines of {}", k_, lines_.outer * lines_.inner,
                       lines_.length);
  }

  void enqueue(const Launch& launch) override {
    for_each_line(
        lines_.outer * lines_.inner, 4 * lines_.length + 64 * k_, [&](int64_t line, int thread) {
          const int64_t inner = lines_.inner;
          const In x = x_.in(launch) + (line / inner * lines_.length * inner + line % inner);
          auto* ranks = ranks_.at<Ranked>(launch, thread);
          if (is_integer(x.dtype)) {
            rank(x, elements_.at<int64_t>(launch, thread), DType::i64, ranks);
          } else {
            rank(x, elements_.at<float>(launch, thread), DType::f32, ranks);
          }
          const int64_t first = line / inner * k_ * inner + line % inner;
          const Out values =
              stores_values_ ? Out{pointer(launch.outputs[0]), x.dtype} + first : Out{};
          for (int64_t i = 0; i < k_; ++i) {
            if (stores_places_) {
              pointer<int64_t>(launch.outputs[1])[first + i * inner] = ranks[i].place;
            }
            if (values) routines_.convert(x + ranks[i].place * inner, values + i * inner, 1);
          }
        });
  }

 private:
  template <class Held>
  void rank(In x, Held* elements, DType held, Ranked* ranks) const {
    const int64_t length = lines_.length;
    move_block(routines_, grid_of(x, 0, lines_.inner), grid_of(Out{elements, held}, 0), 1, length);
    for (int64_t i = 0; i < length; ++i) ranks[i] = {ordered_key(elements[i]) ^ flip_, i};
    if (k_ * 32 < length) return std::partial_sort(ranks, ranks + k_, ranks + length);
    if (k_ < length) std::nth_element(ranks, ranks + k_, ranks + length);
    std::sort(ranks, ranks + k_);
  }

  Slot x_;
  AxisLines lines_;
  int64_t k_;
  std::uint64_t flip_;
  bool stores_values_, stores_places_;
  Area elements_, ranks_;
};

}  // namespace

KernelEntry sort_kernel() { return KernelEntry::of<Sort>("sort"); }

}  // namespace kingpost::cpu
