// The operators in which each thread works alone. Each has the shader of its name.
#include <cmath>
#include <utility>

#include "backends/webgpu/kernels.h"
#include "base/shape.h"
#include "ops/model_parts/adamw.h"
#include "ops/model_parts/dequantize.h"
#include "ops/model_parts/lookup.h"
#include "ops/model_parts/mxfp4.h"
#include "ops/model_parts/rope.h"
#include "ops/model_parts/update.h"

namespace kingpost::webgpu {
namespace {

int64_t elements_after(const Dims& shape, int axis) {
  return element_count(slice(shape, axis + 1, shape.rank()));
}

class MapKernel : public ShaderKernel {
 protected:
  MapKernel(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 256) {}
};

class Rope final : public MapKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(is_only<RopeOp>(task)); }

  Rope(const Task& task, Gpu& gpu) : MapKernel(task, gpu) {
    const auto& op = *task.main<RopeOp>();
    Dims pairs = task.output().shape;
    pairs[op.axis()] /= 2;
    const int64_t inner = elements_after(pairs, op.axis());
    const int64_t distance = op.neighbours() ? 1 : pairs[op.axis()];

    Shader shader(gpu.device, task);
    shader.read_as("x", input_of(task, 0), task.output().shape,
                   fours_if(distance * inner % 4 == 0));
    shader.write("y", 0, Reach::fours);
    shader.define("PAIRS", pairs[op.axis()]);
    shader.define("INNER", inner);
    shader.define("DISTANCE", distance);

    // Without a table of their own, the sines are every second element of the cosines'.
    const bool interleaved = input_of(task, 2) < 0;
    int64_t first_sine = 0;
    const auto declare_table = [&](const std::string& name, int input) {
      const Operand& table = task.input(input);
      Dims strides = broadcast_strides(table.type.shape, table.strides,
                                       interleaved ? task.output().shape : pairs);
      if (interleaved) first_sine = std::exchange(strides[op.axis()], 2 * strides[op.axis()]);
      shader.read(name + "s", input_of(task, input));
      shader.offsets(name + "_offsets", pairs, strides);
    };
    declare_table("cosine", 1);
    declare_table("sine", interleaved ? 1 : 2);
    shader.define("FIRST_SINE", first_sine);
    finish_map(shader, "rope", element_count(task.output().shape));
  }
};

class Adamw final : public MapKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(is_only<AdamwOp>(task)); }

  Adamw(const Task& task, Gpu& gpu) : MapKernel(task, gpu) {
    Shader shader(gpu.device, task);
    int index = 0;
    for (const char* name : {"theta", "gradient", "m", "v"}) {
      shader.read_as(name, input_of(task, index++), task.output().shape, Reach::fours);
    }
    index = 0;
    for (const char* name : {"new_theta", "new_m", "new_v"}) {
      shader.write(name, index++, Reach::fours);
    }
    const AdamwOptions& o = task.main<AdamwOp>()->options();
    const auto step = static_cast<double>(o.step);
    shader.define_real("BETA1", o.beta1);
    shader.define_real("BETA2", o.beta2);
    shader.define_real("REST1", 1 - o.beta1);
    shader.define_real("REST2", 1 - o.beta2);
    shader.define_real("DECAY", 1 - o.lr * o.weight_decay);
    shader.define_real("RATE", o.lr / (1 - std::pow(o.beta1, step)));
    shader.define_real("ROOT_SCALE", 1 / std::sqrt(1 - std::pow(o.beta2, step)));
    shader.define_real("EPS", o.eps);
    finish_map(shader, "adamw", element_count(task.output().shape));
  }
};

class Dequantize final : public MapKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if((is_only<DequantizeOp>(task) || is_only<DequantizeMxfp4Op>(task)) &&
                  reads_dense(task));
  }

  Dequantize(const Task& task, Gpu& gpu) : MapKernel(task, gpu) {
    Shader shader(gpu.device, task);
    shader.read("codes", input_of(task, 0));
    shader.read("scales", input_of(task, 1));
    shader.write("y", 0, Reach::fours);
    if (const auto* op = task.main<DequantizeOp>()) {
      shader.define("GROUP", op->group());
      finish_map(shader, "dequantize_u4", element_count(task.output().shape));
    } else {
      shader.include("parts/mxfp4");
      finish_map(shader, "dequantize_mxfp4", element_count(task.output().shape));
    }
  }
};

class QuantizeMxfp4 final : public MapKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(is_only<QuantizeMxfp4Op>(task));
  }

  QuantizeMxfp4(const Task& task, Gpu& gpu) : MapKernel(task, gpu) {
    const Dims& shape = task.input(0).type.shape;
    const int64_t blocks = element_count(shape) / mxfp4_block;
    Shader shader(gpu.device, task);
    shader.include("quantize_mxfp4");
    shader.include("parts/mxfp4");
    shader.read_as("x", input_of(task, 0), shape, Reach::fours);
    shader.write("codes", 0, Reach::fours, integers);
    shader.write("scales", 1, Reach::anywhere, integers);
    shader.define("BLOCKS", blocks);
    finish(shader, ceil_div(blocks, size_), "a block in a thread");
  }
};

class Lookup final : public MapKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(is_only<LookupOp>(task)); }

  Lookup(const Task& task, Gpu& gpu) : MapKernel(task, gpu) {
    const auto op = std::static_pointer_cast<const LookupOp>(task.calls.front().op);
    Shader shader(gpu.device, task);
    shader.read_as("table", input_of(task, 0), task.input(0).type.shape,
                   fours_if(op->row_length() % 4 == 0));
    shader.read_as("indices", input_of(task, 1), task.input(1).type.shape, Reach::anywhere);
    shader.write("y", 0, Reach::fours);
    shader.define("ROWS", op->rows());
    shader.define("LENGTH", op->row_length());
    shader.report_faults();
    on_fault([op](int64_t index) { op->check_index(index); });
    finish_map(shader, "lookup", element_count(task.output().shape));
  }
};

class Update final : public MapKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(is_only<UpdateOp>(task)); }

  Update(const Task& task, Gpu& gpu) : MapKernel(task, gpu) {
    const auto op = std::static_pointer_cast<const UpdateOp>(task.calls.front().op);
    const Dims& state = task.output().shape;
    const Dims& x = task.input(1).type.shape;
    const int64_t inner = elements_after(state, op->axis());
    const int64_t count = element_count(x);

    Shader shader(gpu.device, task);
    shader.include("update");
    shader.read_as("x", input_of(task, 1), x, Reach::fours);
    shader.read("position", input_of(task, 2));
    shader.write("state", 0, fours_if(inner % 4 == 0));
    shader.define("COUNT", count);
    shader.define("INNER", inner);
    shader.define("RUN", std::max<int64_t>(x[op->axis()] * inner, 1));
    shader.define("STATE_RUN", state[op->axis()] * inner);
    shader.define("LAST_POSITION", state[op->axis()] - x[op->axis()]);
    shader.report_faults();
    on_fault([op](int64_t position) { op->check_position(position); });
    finish(shader, std::max<int64_t>(ceil_div(count, 4 * size_), 1), "four elements in a thread");
  }
};

}  // namespace

KernelEntry rope_kernel() { return KernelEntry::of<Rope>("rope", feature::gaps); }
KernelEntry adamw_kernel() { return KernelEntry::of<Adamw>("adamw", feature::gaps); }
KernelEntry dequantize_kernel() { return KernelEntry::of<Dequantize>("dequantize"); }
KernelEntry quantize_mxfp4_kernel() {
  return KernelEntry::of<QuantizeMxfp4>("quantize_mxfp4", feature::gaps);
}
KernelEntry lookup_kernel() { return KernelEntry::of<Lookup>("lookup", feature::gaps); }
KernelEntry update_kernel() { return KernelEntry::of<Update>("update", feature::gaps); }

}  // namespace kingpost::webgpu
