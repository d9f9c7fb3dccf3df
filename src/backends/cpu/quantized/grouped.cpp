// Floats times weights of 8 or 4 bits, on the tile of bytes.
//
// The rows of x are first rounded to int8, a group at a time, which is where their prologue and
// norm happen. Then a thread takes a block of panels that fits its L2, and strips of x go by it
// while the tiles prefetch the next block. With few rows each weight is read once, straight from
// memory.
//
// Activations that must stay floats are rounded three times over, each time what the last one left.
// That keeps 23 bits of a group's greatest, and is as fast as f32 on a quarter of the bytes.
#include <numeric>

#include "backends/cpu/formula/formula.h"
#include "backends/cpu/images/image.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/quantized/coded_panels.h"
#include "backends/cpu/rows/row_function.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class GroupedMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    const auto* op = task.main<MatmulQuantizedOp>();
    if (op == nullptr || task.after) return Fit::none;
    const auto is_twin = [&](const Call& call) {
      return call.op->inputs() == op->inputs() && call.op->attributes() == op->attributes() &&
             reads_dense(task, {call.op, {call.inputs.begin() + 1, call.inputs.end()}});
    };
    return fit_if(std::ranges::all_of(task.calls, is_twin) && x_pitch(task) &&
                  Formula::accepts(task, task.prologue) && Formula::accepts(task, task.epilogue) &&
                  !task.epilogue.has_integers() &&
                  (!task.before || RowFunction::accepts(task, *task.before)));
  }

  GroupedMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        bytes_(routines_.bytes),
        matrix_(task.main<MatmulQuantizedOp>()->weights()),
        rows_(task.main<MatmulQuantizedOp>()->rows()),
        digits_(task.main<MatmulQuantizedOp>()->rounds_x() ? 1 : 3),
        x_(task, (task.before ? *task.before : task.calls.front()).inputs.front()),
        x_pitch_(x_pitch(task).value()),
        dtype_(task.output().dtype),
        prologue_(routines_, task, task.prologue),
        epilogue_(routines_, task, task.epilogue) {
    if (task.before) before_.emplace(routines_, task, *task.before);
    for (const Call& call : task.calls) {
      const CodedPanels& added = twins_.emplace_back(
          task, matrix_, std::array{call.inputs[1], call.inputs[2], call.inputs[3]}, bytes_);
      laid_out_.push_back(shared_area(added.is_constant() ? 0 : ceil_div(added.bytes(), 4)));
    }
    layout_ = twins_.front().layout();
    if (rows_ * digits_ > bytes_.most_rows_for_halves) layout_.bits = 8;
    cut(choose(task, "l2_sixteenths", 6, {3, 4, 8}));
    codes_ = shared_area(checked_mul(digits_ * rows_, layout_.groups * layout_.words));
    facts_ = shared_area(checked_mul(2 * digits_ * rows_, layout_.groups));
    row_ = thread_areas(matrix_.depth);
    sums_ = thread_areas(std::ssize(twins_) * bytes_.tile_rows * pitch_);
    expanded_ =
        thread_areas(expands() ? std::ssize(twins_) * pitch_ * ceil_div(layout_.bytes(), 4) : 0);
  }

  std::string describe() const override {
    return fmt::format("{} x {} tiles of {} bits in groups of {}, {} columns at a time{}",
                       bytes_.tile_rows, bytes_.panel_columns, matrix_.bits, matrix_.group(),
                       ceil_div(panels(), blocks_) * bytes_.panel_columns,
                       digits_ > 1 ? ", x in three parts" : "");
  }

  bool packs(int operand) const override {
    return std::ranges::any_of(twins_,
                               [&](const CodedPanels& each) { return each.packs(operand); });
  }

  int64_t packed_bytes() const override {
    return std::ranges::count_if(twins_, &CodedPanels::is_constant) * twins_.front().bytes();
  }

  void load() override {
    for (CodedPanels& twin : twins_) twin.load(cpu_);
  }

  void enqueue(const Launch& launch) override {
    for (std::size_t twin = 0; twin < twins_.size(); ++twin) {
      for_each(twins_[twin].is_constant() ? 0 : panels(), [&](int64_t panel, int /*thread*/) {
        twins_[twin].lay_out(launch, panel, laid_out_[twin].at<std::uint8_t>(launch));
      });
    }
    for_each_line(rows_, digits_ * (4 * matrix_.depth / routines_.lanes + 24 * matrix_.groups),
                  [&](int64_t row, int thread) { round_row(launch, row, thread); });
    for_each(threaded_, blocks_ * row_parts_,
             [&](int64_t item, int thread) { multiply(launch, item, thread); });
  }

 private:
  /// Empty unless x has rows that are consecutive in memory, and evenly spaced.
  static std::optional<int64_t> x_pitch(const Task& task) {
    const auto& op = *task.main<MatmulQuantizedOp>();
    const int64_t depth = op.weights().depth;
    if (task.calls.front().inputs.front() < 0) return depth;
    const auto strides = strides_as({op.rows(), depth}, op.input(0).shape, task.input(0).strides);
    return strides && (depth == 1 || (*strides)[1] == 1) ? std::optional((*strides)[0])
                                                         : std::nullopt;
  }

  int64_t panels() const { return twins_.front().count(); }
  bool expands() const { return layout_.bits != matrix_.bits; }

  void cut(int64_t l2_sixteenths) {
    constexpr int64_t most_columns = 512;  // A strip's sums stay in L1.
    constexpr int64_t reading_rows = 24;   // Reading a weight takes as long as so many products.
    const int64_t width = bytes_.panel_columns;
    const double weights = real(std::ssize(twins_) * matrix_.rows) * real(matrix_.depth);
    const int64_t wanted =
        cpu_.items_for(weights * real(rows_ * digits_ + reading_rows) / real(bytes_.rate), 1 << 20);
    const int64_t threads = std::min(wanted, cpu_.threads());
    const int64_t cached =
        cpu_.caches.l2 * l2_sixteenths / 16 / std::ssize(twins_) / layout_.bytes();
    const int64_t most_panels = std::max<int64_t>(std::min(cached, most_columns) / width, 1);
    threaded_ = wanted > 1;
    blocks_ = std::clamp<int64_t>(round_up(ceil_div(panels(), most_panels), threads), 1,
                                  std::max<int64_t>(panels(), 1));
    // The rounded rows go by each block, and should come from L2 too.
    const int64_t most_rows = std::max<int64_t>(cpu_.caches.l2 / 3 / matrix_.depth / digits_, 192);
    row_parts_ = std::max({ceil_div(rows_, most_rows), int64_t{1},
                           std::min(ceil_div(2 * threads, blocks_), rows_ / 64)});
    if (row_parts_ > 1) row_parts_ = round_up(row_parts_, threads / std::gcd(threads, blocks_));
    pitch_ = odd_lines(ceil_div(panels(), blocks_) * width);
  }

  std::uint8_t* codes_of(const Launch& launch, int64_t digit, int64_t row) const {
    return codes_.at<std::uint8_t>(launch) +
           (digit * rows_ + row) * layout_.groups * layout_.words * 4;
  }
  GroupFacts* facts_of(const Launch& launch, int64_t digit, int64_t row) const {
    return facts_.at<GroupFacts>(launch) + (digit * rows_ + row) * layout_.groups;
  }

  void round_row(const Launch& launch, int64_t row, int thread) const {
    float* own = row_.at(launch, thread);
    if (!prologue_.empty()) {
      prologue_.evaluate(launch, row * matrix_.depth, matrix_.depth, {}, {own});
    }
    In x = prologue_.empty() ? x_.in(launch) + row * x_pitch_ : In{own};
    if (before_) before_->apply(launch, std::exchange(x, In{own}), own, {own});
    for (int64_t digit = 0; digit < digits_; ++digit, x = {own}) {
      bytes_.round_groups({x, matrix_.group(), layout_,
                           layout_.has_zeros ? 1 : matrix_.usual_zero(),
                           codes_of(launch, digit, row), facts_of(launch, digit, row),
                           digit + 1 < digits_ ? own : nullptr});
    }
  }

  /// The wider blocks are spread among the others, so that the threads' shares are even.
  Range block_at(int64_t index) const {
    return {panels() * index / blocks_, panels() * (index + 1) / blocks_};
  }

  const std::uint8_t* panel_at(const Launch& launch, std::size_t twin, int64_t panel) const {
    const CodedPanels& own = twins_[twin];
    return (own.is_constant() ? own.constant() : laid_out_[twin].at<std::uint8_t>(launch)) +
           panel * own.panel_bytes();
  }

  void multiply(const Launch& launch, int64_t item, int thread) const {
    const int64_t width = bytes_.panel_columns;
    const Range block = block_at(item % blocks_);
    const Range rows = even_part(rows_, row_parts_, item / blocks_, bytes_.tile_rows);
    const int64_t panel_bytes = layout_.bytes() * width;
    const int64_t steps = std::max<int64_t>(rows.size() / bytes_.tile_rows, 1) * digits_ *
                          layout_.groups * layout_.code_bytes() / 4;
    std::array<const std::uint8_t*, 2> weights{};
    std::array<BytesAhead, 2> ahead{};
    for (std::size_t twin = 0; twin < twins_.size(); ++twin) {
      weights[twin] = panel_at(launch, twin, block.begin);
      ahead[twin] = {panel_at(launch, twin, block.end),
                     std::min(ceil_div(twins_[twin].panel_bytes(), steps), cache_line)};
      if (!expands()) continue;
      auto* own = expanded_.at<std::uint8_t>(launch, thread) + twin * pitch_ * layout_.bytes();
      for (int64_t i = 0; i < block.size(); ++i) {
        bytes_.expand_halves(twins_[twin].layout(), panel_at(launch, twin, block.begin + i),
                             own + i * panel_bytes);
      }
      weights[twin] = own;
    }
    float* sums = sums_.at(launch, thread);
    const int64_t twin_floats = bytes_.tile_rows * pitch_;
    const int64_t columns = std::min(block.end * width, matrix_.rows) - block.begin * width;
    for (int64_t row = rows.begin; row < rows.end; row += bytes_.tile_rows) {
      const int64_t count = std::min(bytes_.tile_rows, rows.end - row);
      for (std::size_t twin = 0; twin < twins_.size(); ++twin) {
        float* c = sums + twin * twin_floats;
        std::fill_n(c, count * pitch_, 0.0F);
        for (int64_t i = 0; i < block.size(); ++i) {
          // The least part comes first, so that it is not lost.
          for (int64_t digit = digits_; digit-- > 0;) {
            bytes_.multiply_groups({count, codes_of(launch, digit, row),
                                    facts_of(launch, digit, row), weights[twin] + i * panel_bytes,
                                    layout_, c + i * width, pitch_, &ahead[twin]});
          }
        }
      }
      for (int64_t r = 0; r < count; ++r) {
        const int64_t first = (row + r) * matrix_.rows + block.begin * width;
        const std::array<const float*, 2> results{sums + r * pitch_,
                                                  sums + twin_floats + r * pitch_};
        epilogue_.evaluate(launch, first, columns, results,
                           Out{pointer(launch.outputs[0]), dtype_} + first);
      }
    }
  }

  const ByteRoutines& bytes_;
  CodedMatrix matrix_;
  int64_t rows_, digits_;
  Slot x_;
  int64_t x_pitch_;
  DType dtype_;
  Formula prologue_, epilogue_;
  std::optional<RowFunction> before_;
  std::vector<CodedPanels> twins_;
  /// As the tiles read it.
  GroupLayout layout_;
  int64_t blocks_ = 1, row_parts_ = 1, pitch_ = 0;
  bool threaded_ = false;
  std::vector<Area> laid_out_;
  Area codes_, facts_, row_, sums_, expanded_;
};

/// It reads the form that a product packs, so an embedding that is also the head is held once.
class GroupedLookup final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<LookupQuantizedOp>(task);
  }

  GroupedLookup(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        matrix_(task.main<LookupQuantizedOp>()->weights()),
        table_(task, matrix_, {task.calls[0].inputs[0], task.calls[0].inputs[1], -1},
               routines_.bytes),
        indices_(input_slot(task, 2)),
        count_(element_count(task.input(2).type.shape)) {}

  std::string describe() const override { return fmt::format("{} rows", count_); }
  bool packs(int operand) const override { return table_.packs(operand); }
  int64_t packed_bytes() const override { return table_.is_constant() ? table_.bytes() : 0; }
  void load() override { table_.load(cpu_); }

  void enqueue(const Launch& launch) override {
    for_each_line(count_, 8 * matrix_.depth, [&](int64_t i, int /*thread*/) {
      const int64_t row = indices_.index_at(launch, i);
      if (row < 0 || row >= matrix_.rows) {
        reject("lookup_quantized: the index {} is outside the table's {} rows", row, matrix_.rows);
      }
      table_.read_row(launch, row, pointer<float>(launch.outputs[0]) + i * matrix_.depth);
    });
  }

 private:
  CodedMatrix matrix_;
  CodedPanels table_;
  Slot indices_;
  int64_t count_;
};

}  // namespace

KernelEntry grouped_matmul_kernel() {
  return KernelEntry::of<GroupedMatmul>("matmul_quantized",
                                        feature::gaps | feature::reshapes | feature::kept_epilogue);
}

KernelEntry grouped_lookup_kernel() { return KernelEntry::of<GroupedLookup>("lookup_quantized"); }

}  // namespace kingpost::cpu
