// How a model's matrices are held. docs/llama.md has what each format costs and loses.
#pragma once

#include <string_view>

#include "models/model.h"
#include "ops/reference/weight_rounding.h"

namespace kingpost::llama {

/// Only matrices whose rows are a multiple of `coded_group` are quantised. The embedding and the
/// head lose most by it, so they have 8 bits in every format but `mxfp4_layers`, which leaves them
/// alone.
enum class WeightFormat : std::uint8_t { stored, int8, int4, mxfp4, mxfp4_layers };

/// The weights that share a scale.
inline constexpr int64_t coded_group = 32;

/// How one tensor is held.
enum class Coding : std::uint8_t { plain, mxfp4, int4, int8 };

Coding coding_of(WeightFormat format, const WeightShape& weight);
constexpr int64_t bits_of(Coding coding) { return coding == Coding::int8 ? 8 : 4; }
constexpr DType scale_type_of(Coding coding) {
  return coding == Coding::mxfp4 ? DType::u8 : DType::f16;
}
/// Whether the other factor of each product is rounded to int8.
constexpr bool rounds_activations(WeightFormat format) {
  return format == WeightFormat::int8 || format == WeightFormat::int4;
}

/// For any coding but `plain`.
inline CodedSources coded_sources(Coding coding, const SourcePtr& matrix) {
  if (coding == Coding::mxfp4) return mxfp4_weights(matrix);
  return rounded_weights(matrix, {bits_of(coding), coded_group, scale_type_of(coding)});
}

/// Throws, naming the choices, for any other name.
WeightFormat parse_weight_format(std::string_view name);

}  // namespace kingpost::llama
