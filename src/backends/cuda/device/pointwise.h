// Kernels in which each thread takes one chunk, in blocks of `stream_threads`.
#pragma once

#include "backends/cuda/device/views.h"

namespace kingpost::cuda {

struct RopeParams {
  /// The first and second of each pair.
  struct Pairs {
    Strided first, second;
    /// Whether the two alternate in memory, without gaps.
    bool interleaved = false;
  };
  Pairs x, table, out;
  int64_t rows = 0;
  int64_t length = 0;
};
Entry<RopeParams> rope_entry();

struct AdamwParams {
  Line theta, gradient, m, v;
  /// Those without data are not stored.
  Line new_theta, new_m, new_v;
  int64_t count = 0;
  float beta1 = 0, rest1 = 0, beta2 = 0, rest2 = 0, rate = 0, root_scale = 0, decay = 0, eps = 0;
};
Entry<AdamwParams> adamw_entry();

/// Cuts dense f32 into three dense tensors of bf16, such that x is the sum of each times
/// its share, to within 2^-148.
struct PartingParams {
  /// The smaller parts are stored enlarged, which keeps them from underflowing.
  static constexpr float middle_share = 0x1p-6F;
  static constexpr float low_share = 0x1p-14F;

  Line x, high, middle, low;
  int64_t count = 0;
};
Entry<PartingParams> parting_entry();

/// `count` values, their 4-bit codes, and a scale for each `group`. For MXFP4 the scales are bytes.
struct CodingParams {
  Line values;
  void* codes = nullptr;
  Line scales;
  int64_t count = 0;
  int64_t group = 0;
  /// A power of two by which MXFP4 is multiplied as it is expanded.
  float unit = 1;
};
Entry<CodingParams> dequantize_u4_entry();
Entry<CodingParams> dequantize_mxfp4_entry();
/// Codes or scales without data are not stored.
Entry<CodingParams> quantize_mxfp4_entry();

}  // namespace kingpost::cuda
