// The operators in which a team works along a row: shaders/softmax.wgsl, norm.wgsl and scan.wgsl.
#include <fmt/core.h>

#include "backends/webgpu/kernels.h"
#include "base/shape.h"
#include "ops/model_parts/norm.h"
#include "ops/model_parts/selective_scan.h"
#include "ops/model_parts/softmax.h"

namespace kingpost::webgpu {
namespace {

class Rows final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    const bool known = task.main<SoftmaxOp>() != nullptr || task.main<NormOp>() != nullptr;
    return fit_if(known && task.calls.size() == 1 && !task.before && !task.after);
  }

  Rows(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 128) {
    const Dims& shape = task.output().shape;
    const auto* norm = task.main<NormOp>();
    const int axis = norm != nullptr ? shape.rank() - 1 : task.main<SoftmaxOp>()->axis();
    const int64_t length = shape[axis];
    const int64_t inner = element_count(slice(shape, axis + 1, shape.rank()));
    const int64_t rows = element_count(shape) / length;
    const Reach reach = fours_if(inner == 1 && (length % 4 == 0 || rows == 1));

    Shader shader(gpu.device, task);
    shader.include("parts/cascade");
    shader.include("parts/row");
    shader.include(norm != nullptr ? "norm" : "softmax");
    const Expression plain{
        shape, shape, {{.kind = Expression::Term::Kind::operand, .index = input_of(task, 0)}}};
    shader.formula("prologue", task.prologue.empty() ? plain : task.prologue, reach);
    shader.write_result(reach);
    shader.define("ROWS", rows);
    shader.define("LENGTH", length);
    shader.define("INNER", inner);
    if (norm != nullptr) {
      shader.define_flag("CENTRED", norm->centred());
      shader.define_real("EPS", norm->eps());
      shader.read("weight", input_of(task, 1), Reach::fours, 1);
      shader.read("bias", norm->centred() ? input_of(task, 2) : -1, Reach::fours);
    }

    // A member has at least 16 elements. Rows that lie side by side need no team to be read well.
    const int64_t most = inner == 1 ? size_ : gpu.busy_threads() / rows;
    const int64_t members = dividing(std::min(length / 16, most));
    finish(shader, ceil_div(rows, form_teams(shader, members, inner == 1)),
           fmt::format("{} threads for a row", members));
  }
};

class Scan final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(is_only<SelectiveScanOp>(task) && reads_dense(task));
  }

  Scan(const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 64) {
    const int64_t channels = task.output().shape[0];
    const int64_t steps = task.output().shape[1];
    const int64_t states = task.input(2).type.shape[1];
    const Reach reach = fours_if(steps % 4 == 0);

    Shader shader(gpu.device, task);
    shader.include("parts/cascade");
    shader.include("scan");
    int input = 0;
    for (const std::string_view name : {"delta", "u", "a", "b", "c"}) {
      shader.read(name, input_of(task, input++), name == "a" ? Reach::anywhere : reach);
    }
    shader.write("y", 0, reach);

    // Channels alone may fill the device, and then no barrier is needed.
    constexpr int64_t most_states_each = 16;
    const int64_t members = dividing(std::max(std::min(gpu.busy_threads() / channels, states),
                                              ceil_div(states, most_states_each)));
    shader.define("CHANNELS", channels);
    shader.define("STEPS", steps);
    shader.define("STATES", states);
    shader.define("STATES_EACH", std::max<int64_t>(ceil_div(states, members), 1));
    finish(shader, ceil_div(channels, form_teams(shader, members, true)),
           fmt::format("{} threads for a channel", members));
  }
};

}  // namespace

KernelEntry row_kernel() { return KernelEntry::of<Rows>("rows", feature::reshapes); }
KernelEntry scan_kernel() { return KernelEntry::of<Scan>("scan"); }

}  // namespace kingpost::webgpu
