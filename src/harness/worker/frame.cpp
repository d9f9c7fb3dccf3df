#include "harness/worker/frame.h"

#include <algorithm>

#include "base/shape.h"

namespace kingpost {
namespace {

/// A worker's copy of the frame, and the harness's copy of the inputs, may take this much memory.
/// MXFP4 is for operands that only just fit.
int64_t affordable_copies(const Workload& workload) {
  const bool quantized = std::ranges::any_of(workload.inputs, [](const Workload::Input& input) {
    return input.recipe.encoding == Encoding::mxfp4_codes;
  });
  return int64_t{quantized ? 768 : 4096} << 20;
}

FrameLayout lay_out_after(const Workload& workload, int64_t gap) {
  constexpr int64_t band = guard_band_bytes;
  FrameLayout layout;
  layout.bytes = gap + band;
  const auto place = [&](const TensorType& type) {
    const int64_t offset = layout.bytes;
    layout.bytes = checked_add(checked_add(offset, byte_size(type)), 2 * band - 1) / band * band;
    return offset;
  };
  for (const Workload::Input& input : workload.inputs) {
    layout.inputs.push_back(input.constant ? std::nullopt : std::optional(place(input.type)));
  }
  for (const Workload::Output& output : workload.outputs) {
    layout.outputs.push_back(place(output.type));
  }
  return layout;
}

}  // namespace

FrameLayout lay_out_frame(const Workload& workload) {
  FrameLayout layout = lay_out_copied(workload);
  if (layout.outputs.empty()) return layout;
  const bool small =
      checked_add(layout.bytes, layout.outputs.front()) <= affordable_copies(workload);
  return small ? layout : lay_out_in_place(workload);
}

FrameLayout lay_out_copied(const Workload& workload) { return lay_out_after(workload, 0); }

FrameLayout lay_out_in_place(const Workload& workload) {
  // One worker's constants must not overwrite the inputs that another is using.
  FrameLayout layout = lay_out_after(workload, window_bytes);
  layout.in_place = true;
  return layout;
}

}  // namespace kingpost
