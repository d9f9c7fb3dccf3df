// Products by cuBLASLt. It takes two factors of one type, each with one dense axis and one stride
// for the batch. Any other factor, MXFP4 included, is first rewritten so in scratch. An f32
// factor beside one that is exact in bf16 is cut into parts, so that the other is never widened.
#include "backends/cuda/device/pointwise.h"
#include "backends/cuda/lt.h"
#include "backends/cuda/matmul/parted.h"
#include "backends/cuda/matmul/product.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/scalar/table.h"

namespace kingpost::cuda {
namespace {

/// The narrowest type in which a factor is exact.
DType exact_dtype(const Factor& factor) { return factor.scales ? DType::bf16 : factor.dtype; }

DType common_dtype(const Product& product) {
  return exact_dtype(product.a) == exact_dtype(product.b) ? exact_dtype(product.a) : DType::f32;
}

bool takes_parts(const Product& product) {
  return product.depth != 0 && std::minmax({exact_dtype(product.a), exact_dtype(product.b)}) ==
                                   std::minmax({DType::f32, DType::bf16});
}

/// Whether its matrices fill their memory, in some order.
bool is_compact(const Product& product, const Factor& factor) {
  const int64_t size = factor.lines * product.depth;
  const Walk batch = make_walk(product.batch, factor.batch_strides);
  return (factor.lines - 1) * factor.line_stride + (product.depth - 1) * factor.depth_stride ==
             size - 1 &&
         (product.shares(factor) || batch.strides[0] == size);
}

std::optional<LtProblem::Factor> lt_factor(const Product& product, const Factor& factor) {
  const Walk batch = make_walk(product.batch, factor.batch_strides);
  if (batch.rank > 1) return {};
  const int64_t line_stride = factor.lines == 1 ? product.depth : factor.line_stride;
  if (factor.depth_stride == 1 && line_stride >= product.depth) {
    return {{factor.lines, true, line_stride, batch.strides[0]}};
  }
  if ((factor.lines == 1 || line_stride == 1) && factor.depth_stride >= factor.lines) {
    return {{factor.lines, false, factor.depth_stride, batch.strides[0]}};
  }
  return {};
}

/// An epilogue that cuBLASLt can apply whole.
struct NativeEpilogue {
  Place bias, addend;
  bool relu = false;
};

std::optional<NativeEpilogue> native_epilogue(const Task& task, const Product& product) {
  using Kind = Expression::Term::Kind;
  const TensorType& out = task.output();
  const DType dtype = common_dtype(product);
  const std::vector<Expression::Term>& terms = task.epilogue.terms;
  if (terms.empty() && (out.dtype == dtype || out.dtype == DType::f32)) return NativeEpilogue{};
  // The repair of an MXFP4 product needs the bare sums.
  if (out.dtype != dtype || product.a.scales || !task.epilogue.kept.empty()) return {};

  NativeEpilogue native;
  const Expression::Term* term = &terms.back();
  // Its ReLU is not documented to keep a NaN, which exact arithmetic promises.
  if (term->function == function_of<scalar::Relu> && task.math == Math::fast) {
    native.relu = true;
    term = &terms[term->arguments[0]];
    if (term->kind == Kind::result) return native;
  }
  if (term->kind != Kind::apply || term->function != function_of<scalar::Add>) return {};
  const bool result_first = terms[term->arguments[0]].kind == Kind::result;
  const Expression::Term& other = terms[term->arguments[result_first ? 1 : 0]];
  if (terms[term->arguments[result_first ? 0 : 1]].kind != Kind::result ||
      other.kind != Kind::operand) {
    return {};
  }
  const Operand& operand = task.operands[other.index];
  const Dims& shape = operand.type.shape;
  if (operand.type.dtype != dtype || operand.offset != 0 || !is_dense(shape, operand.strides)) {
    return {};
  }
  if (shape.rank() > 0 && shape[-1] == product.b.lines && element_count(shape) == shape[-1]) {
    native.bias = Place::operand(other.index);
  } else if (element_count(shape) == product.outputs()) {
    native.addend = Place::operand(other.index);
  } else {
    return {};
  }
  return native;
}

class LibraryMatmulKernel final : public ProductKernel {
 public:
  static Fit fit(const Task& task, const Gpu& gpu) {
    const std::optional<Product> p = Product::of(task);
    if (!p || !p->a.scales) return fit_if(p && p->depth != 0);
    // Expanding MXFP4 in memory pays only where each value is then used many times.
    constexpr int64_t least_lines = 1024;
    const int64_t bytes = 2 * (p->a.lines + p->b.lines) * p->depth;
    return fit_if(true, std::min(p->a.lines, p->b.lines) >= least_lines &&
                            bytes <= static_cast<int64_t>(gpu.properties().totalGlobalMem / 4));
  }

  LibraryMatmulKernel(const Task& task, Gpu& gpu)
      : ProductKernel(task), dtype_(common_dtype(product_)), ready_(product_) {
    const bool parts = takes_parts(product_);
    for (Factor* factor : {&ready_.a, &ready_.b}) {
      make_ready(gpu, *factor, parts ? exact_dtype(*factor) : dtype_);
    }
    if (product_.a.scales) repair_ = plan_mxfp4_repair(gpu, product_);

    const int algorithms = parts ? plan_parts(task, gpu) : plan_whole(task, gpu);
    if (algorithms == 0) {
      fallback_.emplace(gpu, ready_, 1);
      return;
    }
    std::vector<int64_t> ranks;
    for (int rank = 1; rank < algorithms; ++rank) ranks.push_back(rank);
    algorithm_ = static_cast<int>(choose(task, "algorithm", 0, ranks));
  }

  bool is_inexact() const override { return native_.relu; }

  std::string describe() const override {
    const std::size_t rewritten = copies_.size() + expansions_.size();
    return fmt::format(
        "{} in {}{}{}{}{}{}", fallback_ ? "no algorithm, so the thin kernel" : "cuBLASLt",
        parted_ ? "three bf16 parts" : dtype_name(dtype_), native_.bias ? " with the bias" : "",
        native_.addend ? " with the addend" : "", native_.relu ? " and ReLU" : "",
        rewritten != 0 ? fmt::format(", after rewriting {} of 2 factors", rewritten) : "",
        finish_text());
  }

 private:
  struct Expansion {
    Place codes, scales, values;
    Launcher<CodingParams> pass;
  };

  // These two give the number of algorithms.
  int plan_whole(const Task& task, const Gpu& gpu) {
    const std::optional<NativeEpilogue> native = native_epilogue(task, product_);
    if (native && find_algorithms(gpu, *native, task.output().dtype)) {
      store_directly(task);
      return lt_->algorithms();
    }
    finish_later(task, gpu, 1);
    return find_algorithms(gpu, {}, DType::f32) ? lt_->algorithms() : 0;
  }

  int plan_parts(const Task& task, const Gpu& gpu) {
    const bool parts_a = ready_.a.dtype == DType::f32;
    const Factor& wide = parts_a ? ready_.a : ready_.b;
    const int64_t elements =
        (ready_.shares(wide) ? 1 : ready_.batches()) * wide.lines * ready_.depth;
    parted_.emplace(gpu, lt_problem(DType::bf16, DType::f32, {}), parts_a, elements);
    cut_ = take_scratch(PartedProduct::scratch_bytes(elements));
    task.output().dtype == DType::f32 ? plan_sums(task, gpu, 1) : finish_later(task, gpu, 1);
    return parted_->algorithms();
  }

  /// Leaves in `factor` one of that type that cuBLASLt can take.
  void make_ready(const Gpu& gpu, Factor& factor, DType dtype) {
    const int64_t depth = product_.depth;
    const bool is_cut = takes_parts(product_) && dtype == DType::f32;
    if (depth != 0 && factor.dtype == dtype && lt_factor(product_, factor) &&
        (!is_cut || is_compact(product_, factor))) {
      return;
    }
    // The dense axis stays the same, so that reads and writes are both coalesced.
    const bool dense_depth = factor.depth_stride == 1;
    const bool shared = product_.shares(factor);
    TensorType type{dtype, shared ? Dims{} : product_.batch};
    Dims strides = shared ? Dims{} : factor.batch_strides;
    type.shape.push_back(dense_depth ? factor.lines : depth);
    type.shape.push_back(dense_depth ? depth : factor.lines);
    strides.push_back(dense_depth ? factor.line_stride : factor.depth_stride);
    strides.push_back(dense_depth ? factor.depth_stride : factor.line_stride);
    const Place copy = take_scratch(byte_size(type));
    if (factor.scales) {
      Expansion& expansion =
          expansions_.emplace_back(Expansion{factor.place, factor.scales, copy, {}});
      CodingParams& p = expansion.pass.params;
      p.values.dtype = dtype;
      p.unit = 1 / product_.gain;
      p.count = element_count(type.shape);
      expansion.pass.plan(gpu, dequantize_mxfp4_entry(), grid_over(p.count / chunk_size));
    } else {
      const FormulaTensor from{factor.place, factor.dtype, strides};
      const FormulaTensor to{copy, dtype, dense_strides(type.shape)};
      copies_.emplace_back(gpu, FormulaPlan(from, {to}), type.shape);
    }
    const Dims batch_strides =
        shared ? factor.batch_strides : slice(dense_strides(type.shape), 0, product_.batch.rank());
    factor = {copy,
              dtype,
              batch_strides,
              factor.lines,
              dense_depth ? depth : 1,
              dense_depth ? 1 : factor.lines};
  }

  LtProblem lt_problem(DType dtype, DType out_dtype, const NativeEpilogue& native) const {
    return {dtype,
            out_dtype,
            lt_factor(ready_, ready_.a).value(),
            lt_factor(ready_, ready_.b).value(),
            ready_.depth,
            ready_.batches(),
            static_cast<bool>(native.bias),
            native.relu,
            ready_.gain};
  }

  bool find_algorithms(const Gpu& gpu, const NativeEpilogue& native, DType out_dtype) {
    if (ready_.depth == 0) return false;
    lt_.emplace(gpu.lt(), lt_problem(dtype_, out_dtype, native));
    if (lt_->algorithms() != 0) native_ = native;
    return lt_->algorithms() != 0;
  }

  void multiply(const Launch& launch, const Line& sums) override {
    for (MapPass& copy : copies_) copy.enqueue(launch);
    for (Expansion& each : expansions_) {
      each.pass.params.codes = each.codes.in(launch);
      each.pass.params.scales.data = each.scales.in(launch);
      each.pass.params.values.data = each.values.in(launch);
      each.pass.launch();
    }
    if (fallback_) {
      fallback_->enqueue(launch, sums);
    } else if (parted_) {
      parted_->enqueue(algorithm_, ready_.a.place.in(launch), ready_.b.place.in(launch),
                       cut_.in(launch), sums.data);
    } else {
      lt_->enqueue(algorithm_, ready_.a.place.in(launch), ready_.b.place.in(launch),
                   native_.bias.in(launch), native_.addend.in(launch), sums.data);
    }
    if (repair_.is_planned()) {
      repair_.params = bind_mxfp4(product_, launch, sums, 1);
      repair_.launch();
    }
  }

  DType dtype_;
  Product ready_;
  std::vector<MapPass> copies_;
  std::vector<Expansion> expansions_;
  NativeEpilogue native_;
  std::optional<LtProduct> lt_;
  std::optional<PartedProduct> parted_;
  Place cut_;
  int algorithm_ = 0;
  std::optional<ThinPass> fallback_;
  Launcher<TensorParams> repair_;
};

}  // namespace

KernelEntry library_matmul_kernel() {
  return KernelEntry::of<LibraryMatmulKernel>("library matmul", product_features);
}

}  // namespace kingpost::cuda
