#include "ops/primitives/pool.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

PoolOp::PoolOp(std::string_view name, InputTypes inputs, const Attributes& attributes)
    : ImageOp(name, std::move(inputs)) {
  const std::vector<int64_t> kernel = integers_attribute(attributes, "kernel_shape");
  if (kernel.empty()) reject("kernel_shape is empty");
  axis_list({{"kernel_shape", kernel}}, "kernel_shape", spatial_rank(), 1);
  const bool ceil_mode =
      bool_attribute(attributes, "ceil_mode").value() && auto_pad_of(attributes) == "NOTSET";
  const std::vector<int64_t> ends = slide_windows(attributes, Dims(kernel), ceil_mode);
  const bool counts_pads = bool_attribute(attributes, "count_include_pad").value_or(false);
  for (int i = 0; i < spatial_rank(); ++i) {
    counted_.at(3 - spatial_rank() + i) =
        counts_pads ? Range{-axis(i).pad_begin, axis(i).in + ends[i]} : Range{0, axis(i).in};
  }
  attributes_["kernel_shape"] = kernel;
  attributes_["ceil_mode"] = ceil_mode;
  if (averages()) attributes_["count_include_pad"] = counts_pads;
  add_image_output();
}

int64_t PoolOp::flops() const {
  int64_t flops = element_count(outputs()[0].shape);
  for (const ConvAxis& axis : geometry_.axes) {
    flops = checked_mul(flops, std::min(axis.taps, axis.in));
  }
  return flops;
}

}  // namespace kingpost
