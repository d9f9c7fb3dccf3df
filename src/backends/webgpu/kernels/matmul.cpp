// Products: shaders/matmul_tiled.wgsl, matmul_thin.wgsl and matmul_mxfp4.wgsl.
#include "ops/primitives/matmul.h"

#include <fmt/core.h>

#include "backends/webgpu/kernels.h"
#include "base/shape.h"
#include "ops/model_parts/mxfp4.h"

namespace kingpost::webgpu {
namespace {

/// An operand as matrices of lines by depth: the left one's rows, or the right one's columns.
struct Factor {
  int operand = -1;
  Dims shape{};
  Dims strides{};

  int64_t lines() const { return shape[-2]; }
  int64_t depth() const { return shape[-1]; }
  bool along_depth() const { return strides[-1] == 1; }
};

/// A product whose output is row-major.
struct Product {
  Factor a;
  Factor b;
  /// Set if b is MXFP4.
  int b_scales = -1;

  int64_t matrices() const { return element_count(slice(a.shape, 0, a.shape.rank() - 2)); }
  bool is_thin() const { return std::min(a.lines(), b.lines()) <= 2; }
};

Factor factor_of(const Task& task, int input, const MatmulGeometry& g, int64_t lines,
                 bool depth_is_last) {
  const Operand& operand = task.input(input);
  const int leading = std::max(operand.type.shape.rank() - 2, 0);
  Factor factor{input_of(task, input), g.batch,
                broadcast_strides(slice(operand.type.shape, 0, leading),
                                  slice(operand.strides, 0, leading), g.batch)};
  const bool is_vector = operand.type.shape.rank() == 1;
  factor.shape.push_back(lines);
  factor.strides.push_back(is_vector ? 0 : operand.strides[depth_is_last ? -2 : -1]);
  factor.shape.push_back(g.depth);
  factor.strides.push_back(operand.strides[is_vector || depth_is_last ? -1 : -2]);
  return factor;
}

std::optional<Product> product_of(const Task& task) {
  if (const auto* op = with_epilogue<MatmulOp>(task)) {
    const MatmulGeometry& g = op->geometry();
    const Factor a = factor_of(task, 0, g, g.rows, !g.transpose_a);
    const Factor b = factor_of(task, 1, g, g.columns, g.transpose_b);
    return g.transpose_out ? Product{b, a} : Product{a, b};
  }
  const auto* op = with_epilogue<MatmulMxfp4Op>(task);
  if (op == nullptr || op->a_is_quantized() || !reads_dense(task)) return {};
  const Dims strides{op->depth(), 1};
  return Product{{input_of(task, 0), {op->rows(), op->depth()}, strides},
                 {input_of(task, 2), {op->columns(), op->depth()}, strides},
                 input_of(task, 3)};
}

/// The shader reads each factor four at a time along `axis`.
Shader product_shader(const Task& task, const Gpu& gpu, const Product& p, int axis) {
  Shader shader(gpu.device, task);
  const auto declare = [&](const std::string& name, char capital, const Factor& f, bool plain) {
    const int leading = f.shape.rank() - 2;
    shader.read(name, f.operand, fours_if(plain && has_aligned_fours(f.shape, f.strides, axis)));
    shader.offsets(name + "_matrix", slice(f.shape, 0, leading), slice(f.strides, 0, leading));
    shader.define(fmt::format("{}_LINE", capital), f.strides[-2]);
    shader.define(fmt::format("{}_DEPTH", capital), f.strides[-1]);
  };
  declare("a", 'A', p.a, true);
  declare("b", 'B', p.b, p.b_scales < 0);
  shader.include(p.b_scales < 0 ? "parts/right_strided" : "parts/right_mxfp4");
  if (p.b_scales >= 0) {
    shader.include("parts/mxfp4");
    shader.read("b_scales", p.b_scales);
    shader.define("B_ELEMENTS", element_count(p.b.shape));  // Only to refuse too many.
  }
  shader.define("MATRICES", p.matrices());
  shader.define("ROWS", p.a.lines());
  shader.define("COLUMNS", p.b.lines());
  shader.define("DEPTH", p.a.depth());
  return shader;
}

/// A tile is as wide as the matrix needs, up to 16 threads, but never too tall for workgroup
/// memory.
int64_t threads_across(int64_t needed, int64_t workgroup) {
  return std::max(std::min<int64_t>(needed, 16), ceil_div(workgroup, 64));
}

Fit product_fit(const Task& task, bool for_thin) {
  const std::optional<Product> product = product_of(task);
  if (!product) return Fit::none;
  if (product->is_thin() == for_thin) return Fit::good;
  // One team for each output would read both operands far too often.
  constexpr int64_t most_thin_lines = 64;
  const bool hopeless = std::min(product->a.lines(), product->b.lines()) > most_thin_lines;
  return hopeless ? Fit::none : Fit::poor;
}

class TiledMatmul final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return product_fit(task, false); }

  TiledMatmul(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 128) {
    const Product p = *product_of(task);
    Shader shader = product_shader(task, gpu, p, -2);
    shader.include("matmul_tiled");
    shader.write_result(fours_if(p.b.lines() % 4 == 0));

    // A thread takes 8 by 8 outputs if that leaves enough threads, and the matrix is large enough.
    const bool many = element_count(task.output().shape) >= 64 * gpu.busy_threads();
    const int64_t rows = choose(task, "rows", many && p.a.lines() > 32 ? 8 : 4, {4, 8});
    const int64_t columns = choose(task, "columns", many && p.b.lines() > 64 ? 8 : 4, {4, 8});
    const int64_t across = dividing(threads_across(ceil_div(p.b.lines(), columns), size_));
    const int64_t tile_rows = size_ / across * rows;
    const int64_t tile_columns = across * columns;
    const int64_t line_bytes = 4 * (tile_rows + tile_columns + 8);
    require_workgroup_memory(line_bytes);
    const int64_t step = std::min<int64_t>(16, workgroup_memory() / line_bytes);

    const int64_t row_tiles = ceil_div(p.a.lines(), tile_rows);
    const int64_t column_tiles = ceil_div(p.b.lines(), tile_columns);
    shader.define("ROW_FOURS", rows / 4);
    shader.define("COLUMN_FOURS", columns / 4);
    shader.define("ACROSS", across);
    shader.define("STEP", step);
    shader.define("ROW_TILES", row_tiles);
    shader.define("COLUMN_TILES", column_tiles);
    finish(shader, p.matrices() * row_tiles * column_tiles,
           fmt::format("tiles of {} x {} x {}, {} x {} in a thread", tile_rows, tile_columns, step,
                       rows, columns));
  }
};

class ThinMatmul final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return product_fit(task, true); }

  ThinMatmul(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 128) {
    const Product p = *product_of(task);
    Shader shader = product_shader(task, gpu, p, -1);
    shader.include("parts/cascade");
    shader.include("matmul_thin");
    shader.write_result(Reach::anywhere);

    // Neighbouring threads must read neighbouring elements of the larger factor.
    const bool adjacent = (p.a.lines() > p.b.lines() ? p.a : p.b).along_depth();
    const int64_t outputs = element_count(task.output().shape);
    const int64_t wanted = std::max<int64_t>(gpu.busy_threads() / outputs, adjacent ? 32 : 1);
    const int64_t members = dividing(std::min(wanted, p.a.depth() / 16));
    finish(shader, ceil_div(outputs, form_teams(shader, members, adjacent)),
           fmt::format("{} threads for an output", members));
  }
};

class Mxfp4Matmul final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    const auto* op = with_epilogue<MatmulMxfp4Op>(task);
    return fit_if(op != nullptr && op->a_is_quantized() && reads_dense(task));
  }

  Mxfp4Matmul(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 128) {
    const auto& op = *task.main<MatmulMxfp4Op>();
    Shader shader(gpu.device, task);
    shader.include("matmul_mxfp4");
    shader.include("parts/mxfp4");
    int input = 0;
    for (const char* name : {"a", "a_scales", "b", "b_scales"}) {
      shader.read(name, input_of(task, input++));
    }
    shader.write_result(fours_if(op.columns() % 4 == 0));

    const int64_t across = dividing(threads_across(ceil_div(op.columns(), 4), size_));
    const int64_t down = size_ / across;
    const int64_t block_bytes = 4 * (mxfp4_block + 4) * (down + across);
    require_workgroup_memory(block_bytes);
    const int64_t column_tiles = ceil_div(op.columns(), 4 * across);
    shader.define("ROWS", op.rows());
    shader.define("COLUMNS", op.columns());
    shader.define("BLOCKS", op.depth() / mxfp4_block);
    shader.define("ACROSS", across);
    shader.define("STEP", std::min<int64_t>(4, workgroup_memory() / block_bytes));
    shader.define("COLUMN_TILES", column_tiles);
    finish(shader, ceil_div(op.rows(), 4 * down) * column_tiles,
           fmt::format("int8 tiles of {} x {}", 4 * down, 4 * across));
  }
};

}  // namespace

KernelEntry tiled_matmul_kernel() {
  return KernelEntry::of<TiledMatmul>("matmul.tiled", feature::gaps | feature::reshapes);
}
KernelEntry thin_matmul_kernel() {
  return KernelEntry::of<ThinMatmul>("matmul.thin", feature::gaps | feature::reshapes);
}
KernelEntry mxfp4_matmul_kernel() {
  return KernelEntry::of<Mxfp4Matmul>("matmul.mxfp4", feature::reshapes);
}

}  // namespace kingpost::webgpu
