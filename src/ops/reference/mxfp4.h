// MXFP4 by its definition, sharing no code with the kernels.
#pragma once

#include <array>

#include "ops/model_parts/mxfp4.h"
#include "ops/reference/call.h"

namespace kingpost {

inline constexpr std::array<double, 8> mxfp4_magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};

constexpr double mxfp4_code_value(int code) {
  return (code & 8) != 0 ? -mxfp4_magnitudes[code & 7] : mxfp4_magnitudes[code & 7];
}

inline double mxfp4_scale_value(int scale) {
  if (scale == mxfp4_nan_scale) return std::numeric_limits<double>::quiet_NaN();
  return std::bit_cast<double>(static_cast<std::uint64_t>(scale - mxfp4_scale_bias + 1023) << 52);
}

/// The values that codes and scales stand for, as one operand, which refers to `scales`.
/// It is read in runs of whole, adjacent blocks.
ReferenceOperand decoded_mxfp4(const ReferenceOperand& codes, const ReferenceOperand& scales);

/// `ReferenceOperand::read` for such an operand.
void read_mxfp4(const ReferenceOperand& decoded, ElementRun run, double* values, double* sigmas);

}  // namespace kingpost
