// Apart from the decoder, so that the readers of suites link without a back end.
#include "base/dtype.h"
#include "base/error.h"
#include "models/decoder.h"
#include "ops/model_parts/mxfp4.h"

namespace kingpost::llama {

bool is_quantized(WeightFormat format, const WeightShape& weight) {
  if (weight.shape.rank() != 2 || weight.shape[1] % mxfp4_block != 0) return false;
  const bool in_layer = weight.name != embedding_weight && weight.name != head_weight;
  return format == WeightFormat::mxfp4 || (format == WeightFormat::mxfp4_layers && in_layer);
}

WeightFormat parse_weight_format(std::string_view name) {
  if (name == "stored") return WeightFormat::stored;
  if (name == "mxfp4") return WeightFormat::mxfp4;
  if (name == "mxfp4-layers") return WeightFormat::mxfp4_layers;
  reject("the weights can be stored (as in the file), mxfp4 or mxfp4-layers, not '{}'", name);
}

DType parse_cache_type(std::string_view name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype || !is_float(*dtype)) reject("the cache can be f32, f16 or bf16, not '{}'", name);
  return *dtype;
}

}  // namespace kingpost::llama
