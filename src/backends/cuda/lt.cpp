// cuBLASLt is column-major, and its epilogues work only so. A row-major result is its column-major
// transpose, b a^T, so our `b` is its A and our `a` is its B. Its bias runs down its rows, which
// are our columns.
#include "backends/cuda/lt.h"

#include <limits>

#include "base/dtype.h"
#include "base/error.h"

namespace kingpost::cuda {
namespace {

constexpr int most_algorithms = 8;

cudaDataType lt_type(DType dtype) {
  switch (dtype) {
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::u8: return CUDA_R_8I;
    case DType::i32: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

/// With these, nothing has been launched.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

/// The result, as a factor whose depth is a row.
LtProblem::Factor result_of(const LtProblem& problem) {
  return {problem.a.lines, true, problem.b.lines, problem.a.lines * problem.b.lines};
}

/// What holds for the start of every column of every matrix.
std::uint32_t alignment_of(const LtProblem::Factor& factor, DType dtype, int64_t batch) {
  const int64_t strides = factor.leading | (batch > 1 ? factor.batch_stride : 0);
  const int64_t bits = strides * element_size(dtype) | address_alignment;
  return bits & -bits;
}

}  // namespace

Lt::Lt(const Gpu& gpu)
    : api_(load_cublaslt()),
      gpu_(gpu),
      // The sizes that NVIDIA recommends for Hopper, and for what came before.
      workspace_bytes_(gpu.properties().major >= 9 ? 32 << 20 : 4 << 20),
      workspace_(gpu.allocate(workspace_bytes_)) {
  cublasLtHandle_t handle = nullptr;
  check(api_.create(&handle), "start");
  handle_.reset(handle, api_.destroy);
}

void Lt::check(cublasStatus_t status, std::string_view what) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::resource_exceeded : ErrorKind::runtime,
       "cuda: cuBLASLt could not {}: {}", what, api_.status_string(status));
}

template <class Value>
void LtProduct::set(cublasLtMatmulDescAttributes_t attribute, Value value) {
  lt_.check(lt_.api_.set_operation(operation_.get(), attribute, &value, sizeof(Value)),
            "describe a product");
}

LtProduct::LtProduct(const Lt& lt, const LtProblem& problem)
    : lt_(lt), integer_(problem.dtype == DType::u8), gain_(problem.gain) {
  if (std::max({problem.a.lines, problem.b.lines, problem.a.leading, problem.b.leading,
                problem.depth, problem.batch}) > std::numeric_limits<std::int32_t>::max()) {
    return;
  }
  cublasLtMatmulDesc_t operation = nullptr;
  // Unlike the FAST types, this one never rounds f32 factors to TF32.
  lt.check(lt.api_.create_operation(&operation, integer_ ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                                    integer_ ? CUDA_R_32I : CUDA_R_32F),
           "describe a product");
  operation_.reset(operation, lt.api_.destroy_operation);
  set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, problem.b.dense_depth ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, problem.a.dense_depth ? CUBLAS_OP_N : CUBLAS_OP_T);
  if (problem.bias) {
    set<std::uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE,
                       problem.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    // The search looks only at this address's alignment.
    set<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                     pointer(lt.workspace_->address() + address_alignment));
  } else if (problem.relu) {
    set<std::uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  }
  a_ = make_layout(problem.dtype, problem.a, problem.depth, problem.batch);
  b_ = make_layout(problem.dtype, problem.b, problem.depth, problem.batch);
  out_ = make_layout(problem.out_dtype, result_of(problem), problem.b.lines, problem.batch);
  find_algorithms(problem);
}

LtProduct::Layout LtProduct::make_layout(DType dtype, const LtProblem::Factor& factor,
                                         int64_t depth, int64_t batch) const {
  constexpr std::string_view what = "describe a matrix";
  cublasLtMatrixLayout_t made = nullptr;
  lt_.check(lt_.api_.create_layout(&made, lt_type(dtype), factor.dense_depth ? depth : factor.lines,
                                   factor.dense_depth ? factor.lines : depth, factor.leading),
            what);
  Layout layout(made, lt_.api_.destroy_layout);
  if (batch > 1) {
    const auto count = static_cast<std::int32_t>(batch);
    lt_.check(lt_.api_.set_layout(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count),
              what);
    lt_.check(lt_.api_.set_layout(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                  &factor.batch_stride, sizeof factor.batch_stride),
              what);
  }
  return layout;
}

void LtProduct::find_algorithms(const LtProblem& problem) {
  constexpr std::string_view what = "look for an algorithm";
  cublasLtMatmulPreference_t made = nullptr;
  lt_.check(lt_.api_.create_preference(&made), what);
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference(made,
                                                                     lt_.api_.destroy_preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    lt_.check(lt_.api_.set_preference(made, attribute, &value, sizeof value), what);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
         static_cast<std::uint64_t>(lt_.workspace_bytes_));
  if (element_size(problem.out_dtype) < 4) {
    // The other ways to split the depth round partial sums to the output's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  const std::uint32_t out = alignment_of(result_of(problem), problem.out_dtype, problem.batch);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
         alignment_of(problem.b, problem.dtype, problem.batch));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
         alignment_of(problem.a, problem.dtype, problem.batch));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out);

  algorithms_.resize(most_algorithms);
  int found = 0;
  const cublasStatus_t status =
      lt_.api_.heuristic(lt_.handle_.get(), operation_.get(), b_.get(), a_.get(), out_.get(),
                         out_.get(), made, most_algorithms, algorithms_.data(), &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) lt_.check(status, what);
  algorithms_.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
  std::erase_if(algorithms_, [](const auto& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
}

void LtProduct::enqueue(int algorithm, const void* a, const void* b, const void* bias,
                        const void* addend, void* out, float share) {
  if (bias != nullptr) set<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  const float gain = gain_ * share;
  const float one = 1;
  const std::int32_t integer_one = 1;
  const std::int32_t zero = 0;  // In either type.
  const void* alpha = integer_ ? static_cast<const void*>(&integer_one) : &gain;
  const void* beta = integer_ ? static_cast<const void*>(&integer_one) : &one;
  for (int tried = 0; tried < algorithms(); ++tried) {
    cublasLtMatmulHeuristicResult_t& each = algorithms_[(algorithm + tried) % algorithms()];
    if (each.state != CUBLAS_STATUS_SUCCESS) continue;
    const cublasStatus_t status =
        lt_.api_.matmul(lt_.handle_.get(), operation_.get(), alpha, b, b_.get(), a, a_.get(),
                        addend != nullptr ? beta : &zero, addend != nullptr ? addend : out,
                        out_.get(), out, out_.get(), &each.algo, pointer(lt_.workspace_->address()),
                        lt_.workspace_bytes_, lt_.gpu_.stream());
    if (!is_refusal(status)) return lt_.check(status, "multiply");
    each.state = status;
  }
  lt_.check(algorithms_.at(algorithm).state, "multiply by any algorithm that it offered");
}

}  // namespace kingpost::cuda
