// Strassen's method, for `Math::fast`: with each matrix cut into quarters, seven products of sums
// of quarters give what would take eight.
//
// The sums are written out, and another kernel multiplies them, which may be this one again. One
// last pass adds the products up, a row at a time, and applies the epilogue. So the method trades
// an eighth of the arithmetic for about four more passes over each matrix. Odd sizes are padded
// with zeros.
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/problem.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::cpu {
namespace {

/// A weight for each quarter, as [row][column].
using Quarters = std::array<std::array<float, 2>, 2>;

struct StrassenProduct {
  Quarters left, right, result;
};

// clang-format off
constexpr std::array<StrassenProduct, 7> strassen_products{{
    {{{{ 1, 0}, {0,  1}}}, {{{ 1, 0}, {0,  1}}}, {{{ 1, 0}, {0,  1}}}},
    {{{{ 0, 0}, {1,  1}}}, {{{ 1, 0}, {0,  0}}}, {{{ 0, 0}, {1, -1}}}},
    {{{{ 1, 0}, {0,  0}}}, {{{ 0, 1}, {0, -1}}}, {{{ 0, 1}, {0,  1}}}},
    {{{{ 0, 0}, {0,  1}}}, {{{-1, 0}, {1,  0}}}, {{{ 1, 0}, {1,  0}}}},
    {{{{ 1, 1}, {0,  0}}}, {{{ 0, 0}, {0,  1}}}, {{{-1, 1}, {0,  0}}}},
    {{{{-1, 0}, {1,  0}}}, {{{ 1, 1}, {0,  0}}}, {{{ 0, 0}, {0,  1}}}},
    {{{{ 0, 1}, {0, -1}}}, {{{ 0, 0}, {1,  1}}}, {{{ 1, 0}, {0,  0}}}},
}};
// clang-format on

/// A matrix as it lies in memory, in lines of consecutive elements, and a sum of its quarters.
struct QuarterSum {
  /// Of a matrix with these rows and columns, one of whose strides is 1.
  QuarterSum(const Dims& shape, const Dims& strides, DType type, const Quarters& by_row)
      : by_columns(strides[1] != 1),
        lines(shape[by_columns ? 1 : 0]),
        length(shape[by_columns ? 0 : 1]),
        pitch(strides[by_columns ? 1 : 0]),
        dtype(type),
        weights(by_row) {
    if (by_columns) std::swap(weights[0][1], weights[1][0]);
    const bool is_one_quarter =
        std::ranges::count(weights[0], 0) + std::ranges::count(weights[1], 0) == 3;
    if (is_one_quarter && weights[0][0] == 1) in_place = 0;
    if (is_one_quarter && weights[1][1] == 1 && lines % 2 == 0 && length % 2 == 0) {
      in_place = half_lines() * pitch + half_length();
    }
  }

  int64_t half_lines() const { return ceil_div(lines, 2); }
  int64_t half_length() const { return ceil_div(length, 2); }
  int64_t sum_pitch() const { return odd_lines(half_length()); }
  int64_t sum_floats() const { return in_place >= 0 ? 0 : half_lines() * sum_pitch(); }

  Operand operand() const {
    const int64_t step = in_place >= 0 ? pitch : sum_pitch();
    const DType type = in_place >= 0 ? dtype : DType::f32;
    if (by_columns) return {{type, {half_length(), half_lines()}}, {1, step}};
    return {{type, {half_lines(), half_length()}}, {step, 1}};
  }

  /// Writes some elements of one line of the sum. Either all or none of them are padding.
  void write(const Routines& routines, In matrix, int64_t line, Range part, float* sum) const {
    WeightedSum job{.out = {sum + line * sum_pitch() + part.begin}, .length = part.size()};
    for (const int i : {0, 1}) {
      for (const int j : {0, 1}) {
        const int64_t own_line = line + i * half_lines();
        const int64_t first = part.begin + j * half_length();
        if (own_line < lines && first < length) {
          job.add(weights[i][j], matrix + (own_line * pitch + first));
        }
      }
    }
    routines.weighted_sum(job);
  }

  bool by_columns;
  int64_t lines, length, pitch;
  DType dtype;
  Quarters weights;
  /// Where the sum starts, if it is just one whole quarter.
  int64_t in_place = -1;
};

class StrassenMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (task.math != Math::fast) return Fit::none;
    const std::optional<MatmulProblem> p = MatmulProblem::from(task, cpu.routines);
    // Sums of bf16 need f32, which would lose more than the method gains.
    if (!p || p->has_pairs || p->rights.front().mxfp4) return Fit::none;
    if (std::min({p->rows, p->columns, p->depth}) < least_size) return Fit::none;
    return pays(*p, cpu, 1) ? Fit::good : Fit::poor;
  }

  StrassenMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(MatmulProblem::from(task, cpu.routines).value()),
        half_rows_(ceil_div(p_.rows, 2)),
        half_columns_(ceil_div(p_.columns, 2)),
        levels_(choose(task, "levels", pays(p_, cpu, 2) ? 2 : 1, {1, 2})),
        stream_(cpu.should_stream(byte_size(task.output()))) {
    const Dims left_strides =
        p_.computes_left() ? Dims{p_.depth, 1} : Dims{p_.left.outer_stride, p_.left.depth_stride};
    int64_t left_floats = 0;
    int64_t right_floats = 0;
    int64_t inner_bytes = 0;
    for (const StrassenProduct& product : strassen_products) {
      const QuarterSum& left =
          lefts_.emplace_back(Dims{p_.rows, p_.depth}, left_strides,
                              p_.computes_left() ? DType::f32 : p_.left.slot.dtype, product.left);
      left_floats = std::max(left_floats, left.sum_floats());
      for (const Factor& factor : p_.rights) {
        const QuarterSum& right = rights_.emplace_back(
            Dims{p_.depth, p_.columns}, Dims{factor.depth_stride, factor.outer_stride},
            factor.slot.dtype, product.right);
        right_floats = std::max(right_floats, right.sum_floats());
        inner_.push_back(plan_inner(left, right));
        inner_bytes = std::max(inner_bytes, inner_.back()->scratch_bytes());
      }
    }
    computed_left_ = shared_area(p_.computes_left() ? checked_mul(p_.rows, p_.depth) : 0);
    left_sum_ = shared_area(left_floats);
    right_sum_ = shared_area(right_floats);
    products_ = shared_areas(half_rows_ * half_columns_, std::ssize(inner_));
    inner_scratch_ = shared_area(ceil_div(inner_bytes, 4));
    rows_ = thread_areas((twins() + 1) * p_.columns);
  }

  std::string describe() const override {
    return fmt::format("7 products of quarters, each by {}", inner_.front()->describe());
  }

  bool is_inexact() const override { return true; }

  void load() override {
    for (const std::unique_ptr<Kernel>& kernel : inner_) kernel->load();
  }

  void enqueue(const Launch& launch) override {
    for (int64_t matrix = 0; matrix < p_.batches; ++matrix) {
      const In left =
          p_.computes_left() ? compute_left(launch, matrix) : p_.matrix(launch, p_.left, matrix);
      std::array<Address, 2> operands;
      for (int64_t index = 0; index < std::ssize(inner_); ++index) {
        const int64_t twin = index % twins();
        if (twin == 0) {
          operands[0] = add_quarters(lefts_[index / twins()], left, left_sum_.at(launch));
        }
        operands[1] = add_quarters(rights_[index], p_.matrix(launch, p_.rights[twin], matrix),
                                   right_sum_.at(launch));
        const Address product{products_.at(launch, index)};
        inner_[index]->enqueue({operands, {&product, 1}, {inner_scratch_.at(launch)}});
      }
      for_each_line(half_rows_, 4 * p_.columns, [&](int64_t row, int thread) {
        finish_row(launch, thread, matrix, row);
        if (row + half_rows_ < p_.rows) finish_row(launch, thread, matrix, row + half_rows_);
        if (stream_) finish_streaming();
      });
    }
  }

 private:
  static constexpr int64_t least_size = 16;

  /// Whether the multiply-adds that a level saves take longer than its passes over the matrices.
  /// Each passes over an operand 15/4 times and over the result 11/4 times, and a processor does
  /// about 20 multiply-adds while memory moves one float, or 30 with AVX-512.
  static bool pays(const MatmulProblem& p, const Cpu& cpu, int64_t level) {
    const double rate = cpu.routines.lanes > 8 ? 30 : 20;
    const auto cost = [&](double passes, int64_t size) {
      return 8 * rate * passes * static_cast<double>(level) / static_cast<double>(size);
    };
    return cost(3.75, p.rows) + cost(3.75, p.columns) + cost(2.75, p.depth) < 1;
  }

  int64_t twins() const { return std::ssize(p_.rights); }

  std::unique_ptr<Kernel> plan_inner(const QuarterSum& left, const QuarterSum& right) const {
    Task task =
        plain_task("matmul", {left.operand(), right.operand()}, {{"dtype", std::string("f32")}});
    if (levels_ == 1) return plan_best(task, cpu_);
    task.math = Math::fast;
    task.settings = {{"levels", 1}};
    if (fit(task, cpu_) != Fit::none) return std::make_unique<StrassenMatmul>(task, cpu_);
    task.math = Math::exact;
    return plan_best(task, cpu_);
  }

  In compute_left(const Launch& launch, int64_t matrix) const {
    float* left = computed_left_.at(launch);
    for_each_line(p_.rows, p_.depth, [&](int64_t row, int) {
      p_.read_left_row(routines_, launch, matrix, row, left + row * p_.depth);
    });
    return {left};
  }

  Address add_quarters(const QuarterSum& sum, In matrix, float* out) const {
    if (sum.in_place >= 0) return {const_cast<void*>((matrix + sum.in_place).data)};
    for_each_line(sum.half_lines(), sum.length, [&](int64_t line, int) {
      sum.write(routines_, matrix, line, {0, sum.length / 2}, out);
      sum.write(routines_, matrix, line, {sum.length / 2, sum.half_length()}, out);
    });
    return {out};
  }

  void add_products(const Launch& launch, int64_t twin, int64_t row, Out out) const {
    for (const int half : {0, 1}) {
      WeightedSum sum{.out = out + half * half_columns_,
                      .length = half == 0 ? half_columns_ : p_.columns - half_columns_};
      for (int64_t i = 0; i < std::ssize(strassen_products); ++i) {
        sum.add(strassen_products[i].result[row / half_rows_][half],
                {products_.at(launch, i * twins() + twin) + row % half_rows_ * half_columns_});
      }
      routines_.weighted_sum(sum);
    }
  }

  void finish_row(const Launch& launch, int thread, int64_t matrix, int64_t row) const {
    const int64_t position = (matrix * p_.rows + row) * p_.columns;
    const Out out =
        Out{pointer(launch.outputs[0]), p_.dtype, stream_}.in_runs_of(half_columns_) + position;
    float* spare = rows_.at(launch, thread);
    const Out result = p_.after ? Out{spare} : out;
    if (p_.epilogue->empty()) {
      add_products(launch, 0, row, result);
    } else {
      for (int64_t twin = 0; twin < twins(); ++twin) {
        add_products(launch, twin, row, {spare + (twin + 1) * p_.columns});
      }
      const std::array<const float*, 2> sums{spare + p_.columns, spare + twins() * p_.columns};
      p_.epilogue->evaluate(launch, position, p_.columns, sums, result);
    }
    if (p_.after) p_.after->apply(launch, {spare}, spare, out);
  }

  MatmulProblem p_;
  int64_t half_rows_, half_columns_, levels_;
  bool stream_;
  std::vector<QuarterSum> lefts_;  ///< One for each product.
  /// These have one for each product and twin.
  std::vector<QuarterSum> rights_;
  std::vector<std::unique_ptr<Kernel>> inner_;
  Area computed_left_, left_sum_, right_sum_, products_, inner_scratch_, rows_;
};

}  // namespace

KernelEntry strassen_matmul_kernel() {
  return KernelEntry::of<StrassenMatmul>("matmul.strassen", MatmulProblem::features);
}

}  // namespace kingpost::cpu
