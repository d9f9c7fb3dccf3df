// The kernels' own source, compiled for the host.
#include "backends/cuda/device/conv.cu"
#include "backends/cuda/device/formulas.cu"
#include "backends/cuda/device/lines.cu"
#include "backends/cuda/device/movement.cu"
#include "backends/cuda/device/pointwise.cu"
#include "backends/cuda/device/rows.cu"
#include "backends/cuda/device/tensor_product.cu"
#include "backends/cuda/device/thin_attention.cu"
#include "backends/cuda/device/thin_product.cu"
#include "backends/cuda/device/tiled_attention.cu"

namespace kingpost::cuda {

// The tests spend most of their time here, on arrays of fixed sizes.
[[gnu::no_sanitize("address", "undefined")]] void multiply_on_tensor_core(const float (&a)[16][16],
                                                                          const float (&b)[8][16],
                                                                          float (&c)[16][8]) {
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 8; ++column) {
      double sum = c[row][column];
#pragma GCC unroll 16
      for (int k = 0; k < 16; ++k) sum += double{a[row][k]} * b[column][k];
      // Dropping the bits that a float lacks rounds towards zero.
      std::uint64_t bits = 0;
      __builtin_memcpy(&bits, &sum, sizeof bits);
      bits &= ~std::uint64_t{0} << 29;
      __builtin_memcpy(&sum, &bits, sizeof bits);
      c[row][column] = static_cast<float>(sum);
    }
  }
}

}  // namespace kingpost::cuda
