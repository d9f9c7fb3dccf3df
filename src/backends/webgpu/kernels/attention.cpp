// Attention: shaders/attention.wgsl.
#include "ops/model_parts/attention.h"

#include <fmt/core.h>

#include "backends/webgpu/kernels.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

/// The positions outside [LEAST_POSITION, MOST_POSITION] mean the same as those ends.
void define_causality(Shader& shader, const AttentionGeometry& g, bool has_position) {
  const auto narrow = [](int64_t value) {
    return static_cast<std::int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  };
  const std::int32_t least = has_position ? narrow(-g.queries - g.causal_offset) : 0;
  shader.define_flag("BLIND_GIVES_NAN", g.blind_result != 0);
  shader.define_flag("HAS_POSITION", has_position);
  shader.define_signed("LEAST_POSITION", least);
  shader.define_signed("MOST_POSITION", has_position ? narrow(g.keys - g.causal_offset) : 0);
  shader.define_signed("OFFSET", narrow(g.causal ? g.at(least).causal_offset : g.keys));
}

class Attention final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(with_epilogue<AttentionOp>(task) != nullptr);
  }

  Attention(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 128) {
    const AttentionGeometry& g = task.main<AttentionOp>()->geometry();
    Shader shader(gpu.device, task);
    shader.include("attention");
    declare_inputs(shader, task, g);
    shader.write_result(fours_if(g.value_width % 4 == 0));

    const int64_t sharing_heads = g.heads / g.key_heads;
    const int64_t rows = g.queries * sharing_heads;
    const int64_t fours = ceil_div(g.value_width, 4);
    // With few rows, as in decoding, larger teams keep the workgroup's threads in use.
    const int64_t members = dividing(std::max<int64_t>(8, size_ / ceil_div(rows, 4) / 2));
    const int64_t teams = form_teams(shader, members, true);
    // Each thread has 16 bytes for each of its keys, and as many to reduce with.
    const int64_t keys_each = std::clamp<int64_t>(workgroup_memory() / (16 * size_) - 2, 1, 4);
    require_workgroup_memory(16 * size_ * (keys_each + 1) + 16);
    const int64_t slices = ceil_div(fours, 4 * members);
    const int64_t row_tiles = ceil_div(rows, 4 * teams);

    shader.define("KEY_HEADS", g.key_heads);
    shader.define("SHARING_HEADS", sharing_heads);
    shader.define("QUERIES", g.queries);
    shader.define("KEYS", g.keys);
    shader.define("WIDTH", g.width);
    shader.define("VALUE_WIDTH", g.value_width);
    shader.define_real("SCALE", g.scale);
    shader.define("KEYS_EACH", keys_each);
    shader.define("VALUE_FOURS", ceil_div(fours, slices * members));
    shader.define("SLICES", slices);
    shader.define("ROW_TILES", row_tiles);
    finish(shader, g.batch * g.key_heads * row_tiles * slices,
           fmt::format("blocks of {} queries by {} keys", 4 * teams, members * keys_each));
  }

 private:
  static void declare_inputs(Shader& shader, const Task& task, const AttentionGeometry& g) {
    for (int input = 0; input < 3; ++input) {
      const Operand& operand = task.input(input);
      shader.read(std::string(1, "qkv"[input]), input_of(task, input),
                  fours_if(has_aligned_fours(operand.type.shape, operand.strides, -1)));
      shader.define_vector(fmt::format("{}_STRIDES", "QKV"[input]), operand.strides);
    }
    Dims mask_strides{0, 0, 0, 0};
    if (input_of(task, 3) >= 0) {
      mask_strides = broadcast_strides(task.input(3).type.shape, task.input(3).strides,
                                       {g.batch, g.heads, g.queries, g.keys});
    }
    shader.read("mask", input_of(task, 3), Reach::anywhere, 1);
    shader.define_flag("ADDS_MASK", task.main<AttentionOp>()->has_additive_mask());
    shader.define_vector("MASK_STRIDES", mask_strides);
    shader.read("position", input_of(task, 4));
    define_causality(shader, g, input_of(task, 4) >= 0);
  }
};

}  // namespace

KernelEntry attention_kernel() {
  return KernelEntry::of<Attention>("attention",
                                    feature::gaps | feature::additive_masks | feature::reshapes);
}

}  // namespace kingpost::webgpu
