// Apart from the decoder, so that the readers of suites link without a back end.
#include "base/dtype.h"
#include "base/error.h"
#include "models/decoder.h"

namespace kingpost::llama {

Coding coding_of(WeightFormat format, const WeightShape& weight) {
  if (format == WeightFormat::stored || weight.shape.rank() != 2 ||
      weight.shape[1] % coded_group != 0) {
    return Coding::plain;
  }
  if (weight.name == embedding_weight || weight.name == head_weight) {
    return format == WeightFormat::mxfp4_layers ? Coding::plain : Coding::int8;
  }
  return format == WeightFormat::int8   ? Coding::int8
         : format == WeightFormat::int4 ? Coding::int4
                                        : Coding::mxfp4;
}

WeightFormat parse_weight_format(std::string_view name) {
  if (name == "stored") return WeightFormat::stored;
  if (name == "int8") return WeightFormat::int8;
  if (name == "int4") return WeightFormat::int4;
  if (name == "mxfp4") return WeightFormat::mxfp4;
  if (name == "mxfp4-layers") return WeightFormat::mxfp4_layers;
  reject("the weights can be stored (as in the file), int8, int4, mxfp4 or mxfp4-layers, not '{}'",
         name);
}

DType parse_cache_type(std::string_view name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype || !is_float(*dtype)) reject("the cache can be f32, f16 or bf16, not '{}'", name);
  return *dtype;
}

}  // namespace kingpost::llama
