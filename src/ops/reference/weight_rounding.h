// A matrix of floats as codes and scales, worked out as they are read.
#pragma once

#include "base/sizes.h"
#include "kingpost/source.h"

namespace kingpost {

struct WeightRounding {
  int64_t bits = 8;
  /// It divides a row, and is even.
  int64_t group = 32;
  DType scale_type = DType::f16;
  /// Whether a group takes the scale with the least error, and not the one that its greatest
  /// element just fits.
  bool searches = true;
};

struct CodedSources {
  SourcePtr codes, scales;
};

/// As `matmul_quantized` takes them, with no zeros. A group that is not finite gets the scale NaN.
CodedSources rounded_weights(const SourcePtr& matrix, const WeightRounding& rounding);

/// As `matmul_mxfp4` takes them. Each block has the better of the standard's scale and its
/// neighbours.
CodedSources mxfp4_weights(const SourcePtr& matrix);

}  // namespace kingpost
