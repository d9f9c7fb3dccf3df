// A stand-in for cuBLASLt. It holds each call to the rules in cublasLt.h and the cuBLAS manual, and
// computes D = relu(alpha op(A) op(B) + beta C + bias) plainly, in column-major order.
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/cuda/platform.h"
#include "base/dtype.h"
#include "controls.h"
#include "runtime.h"
#include "threads.h"

namespace kingpost::cuda::emulator {
namespace {

struct LtMatrix {
  cudaDataType type;
  int64_t rows, columns, leading;
  std::int32_t batch = 1;
  int64_t batch_stride = 0;

  DType dtype() const {
    if (type == CUDA_R_8I) return DType::u8;
    if (type == CUDA_R_32I) return DType::i32;
    return type == CUDA_R_16F ? DType::f16 : type == CUDA_R_16BF ? DType::bf16 : DType::f32;
  }
  int64_t offset(int64_t matrix, int64_t row, int64_t column) const {
    return (matrix * batch_stride + column * leading + row) * element_size(dtype());
  }
  /// op(matrix), row by row.
  std::vector<double> rows_of(const void* data, int64_t matrix, bool transposed) const {
    std::vector<double> values(rows * columns);
    std::vector<double> line(rows);
    for (int64_t column = 0; column < columns; ++column) {
      to_doubles(static_cast<const char*>(data) + offset(matrix, 0, column), dtype(), rows,
                 line.data());
      for (int64_t row = 0; row < rows; ++row) {
        values[transposed ? column * rows + row : row * columns + column] = line[row];
      }
    }
    return values;
  }
};

struct LtOperation {
  cublasComputeType_t compute;
  cudaDataType scale;
  std::array<std::int32_t, 2> transposes{CUBLAS_OP_N, CUBLAS_OP_N};
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;

  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) != 0; }
};

/// The stand-in's algorithms are the preferences that they were found under.
struct LtPreference {
  std::uint64_t workspace = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
  int rank = 0;
};

using LtMatrices = std::array<LtMatrix, 4>;  ///< A, B, C and D.

template <class T, class Handle>
T& unwrap(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class T, class Handle>
cublasStatus_t wrap(Handle* handle, const T& value) {
  if (controls.fails_now()) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t discard(Handle handle) {
  delete &unwrap<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

/// `field` has the type that the header gives for its attribute.
template <class T>
cublasStatus_t assign(T& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof(T) || controls.fails_now()) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

void require(bool holds, std::string_view rule) {
  if (!holds) misuse(rule);
}

void check_types(const LtOperation& operation, const LtMatrices& matrices) {
  const auto& [a, b, c, d] = matrices;
  const bool plain = operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT;
  require(a.type == b.type && c.type == d.type, "A and B, and C and D, must share their types");
  if (a.type == CUDA_R_8I) {
    require(operation.compute == CUBLAS_COMPUTE_32I && operation.scale == CUDA_R_32I &&
                d.type == CUDA_R_32I && plain,
            "int8 needs int32 sums, scales and results, and no epilogue");
    require(operation.transposes[0] == CUBLAS_OP_T && operation.transposes[1] == CUBLAS_OP_N &&
                (a.leading | b.leading | a.rows | a.columns) % 4 == 0,
            "int8 needs the TN form, and sizes that are multiples of 4");
    return;
  }
  require(operation.compute == CUBLAS_COMPUTE_32F && operation.scale == CUDA_R_32F,
          "sums and scales must be true f32");
  require(d.type == a.type || (d.type == CUDA_R_32F && plain),
          "D must have A's type, or else be f32 with no epilogue");
}

void check_product(const LtOperation& operation, const LtMatrices& matrices) {
  check_types(operation, matrices);
  const auto& [a, b, c, d] = matrices;
  const bool turn_a = operation.transposes[0] == CUBLAS_OP_T;
  const bool turn_b = operation.transposes[1] == CUBLAS_OP_T;
  require((turn_a ? a.columns : a.rows) == d.rows && (turn_b ? b.rows : b.columns) == d.columns &&
              (turn_a ? a.rows : a.columns) == (turn_b ? b.columns : b.rows) && c.rows == d.rows &&
              c.columns == d.columns,
          "the matrices' sizes must agree");
  for (const LtMatrix& each : matrices) {
    require(each.rows > 0 && each.columns > 0 && each.leading >= each.rows,
            "a matrix must not be empty, nor its columns overlap");
    require(each.batch == d.batch && each.batch_stride >= 0, "the batches must agree");
  }
  require(d.batch == 1 || d.batch_stride >= d.leading * d.columns, "results must not overlap");
  require(operation.has(CUBLASLT_EPILOGUE_BIAS) == (operation.bias != nullptr),
          "a bias needs its address, even for the search");
}

LtMatrices unwrap_all(const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  const auto at = [&](int i) { return unwrap<LtMatrix>(layouts[i]); };
  return {at(0), at(1), at(2), at(3)};
}

cublasStatus_t find_algorithms(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                               cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                               cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                               cublasLtMatmulPreference_t preference, int wanted,
                               cublasLtMatmulHeuristicResult_t* results, int* found) {
  const auto& asked = unwrap<LtOperation>(operation);
  const auto& limits = unwrap<LtPreference>(preference);
  check_product(asked, unwrap_all({a, b, c, d}));
  require(element_size(unwrap<LtMatrix>(d).dtype()) == 4 ||
              limits.reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
          "partial sums must not be rounded to 16 bits");
  if (controls.fails_now()) return CUBLAS_STATUS_INTERNAL_ERROR;
  if (controls.refuses_products ||
      (controls.refuses_epilogues && asked.epilogue != CUBLASLT_EPILOGUE_DEFAULT)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  static_assert(sizeof(LtPreference) <= sizeof(cublasLtMatmulAlgo_t));
  *found = std::min(wanted, 2);
  for (int i = 0; i < *found; ++i) {
    results[i] = {};
    results[i].workspaceSize = limits.workspace;
    LtPreference algorithm = limits;
    algorithm.rank = i;
    std::memcpy(results[i].algo.data, &algorithm, sizeof algorithm);
  }
  return CUBLAS_STATUS_SUCCESS;
}

void compute_product(const LtOperation& operation, const LtMatrices& matrices,
                     const std::array<const void*, 3>& inputs, void* out, float alpha, float beta) {
  const auto& [a, b, c, d] = matrices;
  std::vector<double> bias(d.rows);
  if (operation.bias != nullptr) to_doubles(operation.bias, d.dtype(), d.rows, bias.data());
  const int64_t depth = a.rows * a.columns / d.rows;
  const bool truncates = controls.truncates_sums && element_size(a.dtype()) == 2;
  std::vector<float> sums(d.rows);
  for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
    const auto left = a.rows_of(inputs[0], matrix, operation.transposes[0] == CUBLAS_OP_T);
    const auto right = b.rows_of(inputs[1], matrix, operation.transposes[1] == CUBLAS_OP_N);
    const auto addend = beta != 0 ? c.rows_of(inputs[2], matrix, true) : std::vector<double>();
    for (int64_t column = 0; column < d.columns; ++column) {
      for (int64_t row = 0; row < d.rows; ++row) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += left[row * depth + k] * right[column * depth + k];
          if (truncates && k % 16 == 15) {
            sum = std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) >> 29 << 29);
          }
        }
        sum = alpha * sum + bias[row] + (beta != 0 ? beta * addend[column * d.rows + row] : 0);
        // Nothing promises that it keeps a NaN, so this one does not.
        sums[row] =
            static_cast<float>(operation.has(CUBLASLT_EPILOGUE_RELU) ? std::fmax(sum, 0) : sum);
      }
      from_floats(sums.data(), d.rows, d.dtype(),
                  static_cast<char*>(out) + d.offset(matrix, 0, column));
    }
  }
}

cublasStatus_t multiply(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                        const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                        const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                        const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                        cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm,
                        void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  const auto operation = unwrap<LtOperation>(description);
  const LtMatrices matrices = unwrap_all({a_layout, b_layout, c_layout, d_layout});
  check_product(operation, matrices);
  LtPreference limits;
  std::memcpy(static_cast<void*>(&limits), algorithm->data, sizeof limits);
  const auto bits = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data); };
  const std::array<const void*, 4> data{a, b, c, d};
  for (std::size_t i = 0; i < data.size(); ++i) {
    const LtMatrix& each = matrices[i];
    require(is_on_device(data[i], each.offset(each.batch - 1, each.rows, each.columns - 1)),
            "a matrix must lie in the device's memory");
    require((bits(data[i]) | each.offset(0, 0, 1) | (each.batch > 1 ? each.offset(1, 0, 0) : 0)) %
                    limits.alignments[i] ==
                0,
            "a matrix must be as aligned as the search was told");
  }
  require(bits(workspace) % 256 == 0 && workspace_bytes >= limits.workspace &&
              is_on_device(workspace, static_cast<int64_t>(workspace_bytes)),
          "the workspace must be aligned to 256 bytes, and large enough");
  require(operation.bias == nullptr ||
              (bits(operation.bias) % 16 == 0 && bits(operation.bias) != bits(workspace) + 16 &&
               is_on_device(operation.bias, matrices[3].offset(0, matrices[3].rows, 0))),
          "the bias must have an element for each row of D, and be aligned as in the search");
  if (limits.rank < controls.refused_algorithms) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (controls.fails_now()) return CUBLAS_STATUS_EXECUTION_FAILED;

  const auto scalar = [&](const void* value) {
    return operation.scale == CUDA_R_32I ? static_cast<float>(*static_cast<const int*>(value))
                                         : *static_cast<const float*>(value);
  };
  enqueue(stream, [=, scale = scalar(alpha), keep = scalar(beta)] {
    compute_product(operation, matrices, {a, b, c}, d, scale, keep);
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_operation(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                             const void* value, std::size_t bytes) {
  auto& operation = unwrap<LtOperation>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.transposes[0], value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.transposes[1], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
    default: return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t set_layout(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t attribute,
                          const void* value, std::size_t bytes) {
  auto& matrix = unwrap<LtMatrix>(handle);
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(matrix.batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return assign(matrix.batch_stride, value, bytes);
    default: return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t set_preference(cublasLtMatmulPreference_t handle,
                              cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                              std::size_t bytes) {
  auto& limits = unwrap<LtPreference>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(limits.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(limits.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      return assign(limits.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      return assign(limits.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      return assign(limits.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return assign(limits.alignments[3], value, bytes);
    default: return CUBLAS_STATUS_INVALID_VALUE;
  }
}

}  // namespace
}  // namespace kingpost::cuda::emulator

namespace kingpost::cuda {

LtApi load_cublaslt() {
  using namespace emulator;
  return {[](cublasLtHandle_t* handle) { return wrap(handle, 0); },
          discard<int>,
          [](cublasStatus_t /*status*/) { return "an emulated failure"; },
          [](cublasLtMatmulDesc_t* handle, cublasComputeType_t compute, cudaDataType scale) {
            return wrap(handle, LtOperation{compute, scale});
          },
          discard<LtOperation>,
          set_operation,
          [](cublasLtMatrixLayout_t* handle, cudaDataType type, std::uint64_t rows,
             std::uint64_t columns, int64_t leading) {
            return wrap(handle, LtMatrix{type, static_cast<int64_t>(rows),
                                         static_cast<int64_t>(columns), leading});
          },
          discard<LtMatrix>,
          set_layout,
          [](cublasLtMatmulPreference_t* handle) { return wrap(handle, LtPreference{}); },
          discard<LtPreference>,
          set_preference,
          find_algorithms,
          multiply};
}

bool is_emulated() { return true; }

}  // namespace kingpost::cuda
