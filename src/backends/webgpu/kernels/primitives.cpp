// Maps, and the passes of backends/generic/passes.h. Each has its shader in shaders/passes.
#include <fmt/core.h>

#include "backends/webgpu/kernels.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

/// Defines identity() and combined(a, b).
void define_reduction(Shader& shader, Reduction reduction, const Sort& sort) {
  const double identity = identity_of(reduction);
  std::string_view body = reduction == Reduction::sum ? "{0}_add(a, b)" : "{0}_mul(a, b)";
  if (reduction == Reduction::max) body = "{0}_select({0}_less(b, a){1}, a, b)";
  if (reduction == Reduction::min) body = "{0}_select({0}_less(a, b){1}, a, b)";
  shader.include_scalars();
  shader.append(fmt::format(
      "fn identity() -> {0} {{ return {1}; }}\nfn combined(a: {0}, b: {0}) -> {0} {{ return {2}; "
      "}}\n",
      sort.type,
      sort == reals ? splat_real(static_cast<float>(identity)) : splat_integer(truncated(identity)),
      fmt::format(fmt::runtime(body), sort.prefix, sort == reals ? " | is_nan(a)" : "")));
}

class PassKernel final : public ShaderKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(task.calls.empty()); }

  PassKernel(const Task& task, Gpu& gpu) : PassKernel(generic::Map{}, task, gpu) {}

  template <class Method>
  PassKernel(const Method& method, const Task& task, Gpu& gpu) : ShaderKernel(task, gpu, 256) {
    Shader shader(gpu.device, task);
    write(method, task, shader);
  }

 private:
  void finish_threads(Shader& shader, int64_t threads) {
    finish(shader, ceil_div(threads, size_), "each thread alone");
  }

  void report_faults(Shader& shader, std::shared_ptr<const AlongIndicesOp> op) {
    shader.report_faults();
    on_fault([op = std::move(op)](int64_t index) { op->place_of(index); });
  }

  void write(const generic::Map& /*method*/, const Task& task, Shader& shader) {
    shader.storing_formula("epilogue", task.epilogue);
    shader.write_as("y", 0);
    finish_map(shader, "passes/map", element_count(task.epilogue.shape));
  }

  void write(const generic::Reduce& method, const Task& task, Shader& shader) {
    const Sort& sort = sort_of(task.output().dtype);
    const bool along = method.lines_are_rows;
    const int64_t workers = method.parts * (along ? method.lines : ceil_div(method.lines, 4));
    const bool is_aligned =
        along ? method.length % 4 == 0 || method.lines == 1 : method.lines % 4 == 0;
    shader.include("passes/reduce", {{"SORT", sort.prefix}});
    shader.formula("epilogue", task.epilogue, fours_if(is_aligned));
    shader.write("y", 0, fours_if(is_aligned && !along));
    define_reduction(shader, method.reduction, sort);
    shader.define_flag("LINES_ARE_ROWS", along);
    shader.define("LINES", method.lines);
    shader.define("LENGTH", method.length);
    shader.define("PARTS", method.parts);
    shader.define("WORKERS", workers);
    finish_threads(shader, workers);
  }

  void write(const generic::Scan& method, const Task& task, Shader& shader) {
    const Sort& sort = sort_of(task.output().dtype);
    const auto [outer, length, inner] = method.lines;
    const Reach reach = fours_if(inner % 4 == 0);
    const bool has_carries = task.operands.size() > 1;
    shader.read("x", 0, reach);
    if (has_carries) shader.read("carries", 1, reach);
    shader.write("y", 0, reach);
    const bool converts = sort_of(task.operands[0].type.dtype) != sort;
    shader.append(fmt::format("fn element(i: vec4u) -> {} {{ return {}(x_get4(i)); }}\n", sort.type,
                              converts ? "whole_of_real" : ""));
    shader.append(fmt::format("fn carried(i: vec4u) -> {} {{ return {}; }}\n", sort.type,
                              has_carries ? "carries_get4(i)" : "identity()"));
    define_reduction(shader, method.reduction, sort);
    shader.define_flag("GIVES_TOTALS", method.gives_totals);
    shader.define("LENGTH", length);
    shader.define("INNER", inner);
    shader.define("RUN", method.run);
    shader.define("RUNS", method.runs());
    finish_map(shader, "passes/scan", outer * method.runs() * inner, {{"SORT", sort.prefix}});
  }

  void write(const generic::Merge& method, const Task& task, Shader& shader) {
    const auto [outer, length, inner] = method.lines;
    const DType dtype = task.operands[0].type.dtype;
    const bool has_places = task.operands.size() > 1;
    shader.include_scalars();
    shader.include("passes/merge", {{"SORT", sort_of(dtype).prefix}});
    shader.read("x", 0);
    if (has_places) shader.read("places", 1);
    shader.append(fmt::format("fn place_at(run: u32, slot: u32) -> u32 {{ return {}; }}\n",
                              has_places ? "places_get4(vec4u(slot)).low.x" : "run"));
    shader.write("new_values", 0, Reach::anywhere, sort_of(dtype));
    shader.write("new_places", 1, Reach::anywhere, integers);
    shader.define_flag("LARGEST", method.largest);
    shader.define("WRAP", method.wrap);
    shader.define("OUTER", outer);
    shader.define("LENGTH", length);
    shader.define("INNER", inner);
    shader.define("RUN", method.run);
    shader.define("WAYS", method.ways);
    shader.define("HELD", method.held());
    shader.define("SLOTS", method.slots());
    shader.define("NEW_HELD", method.next().held());
    shader.define("NEW_SLOTS", method.next().slots());
    finish_threads(shader, outer * method.slots() * inner);
  }

  void write(const generic::Take& method, const Task& task, Shader& shader) {
    const Dims& shape = task.output().shape;
    shader.include_scalars();
    shader.read("x", 0);
    shader.read("indices", 1);
    shader.write("y", 0, Reach::fours);
    shader.offsets("x_offsets", shape, method.x.between, task.operands[0].offset);
    shader.offsets("index_offsets", shape, method.index_strides, task.operands[1].offset);
    shader.define_signed("X_ALONG", static_cast<std::int32_t>(method.x.along));
    shader.define("LENGTH", method.length);
    report_faults(shader, method.op);
    finish_map(shader, "passes/take", element_count(shape));
  }

  void write(const generic::Put& method, const Task& task, Shader& shader) {
    const Dims& shape = task.output().shape;
    shader.include_scalars();
    shader.include("passes/put", {{"SORT", sort_of(task.output().dtype).prefix}});
    int operand = 0;
    for (const char* name : {"x", "indices", "values", "order"}) shader.read(name, operand++);
    shader.write("y", 0, Reach::anywhere);
    shader.offsets("index_offsets", shape, method.indices.between);
    shader.offsets("value_offsets", shape, method.values.between);
    shader.define_flag("ADDS", method.op->adds());
    shader.define("INDICES_ALONG", method.indices.along);
    shader.define("VALUES_ALONG", method.values.along);
    shader.define("INDICES", method.count);
    shader.define("LENGTH", method.lines.length);
    shader.define("INNER", method.lines.inner);
    shader.define("COUNT", element_count(shape));
    // Every value may go to one place, and lavapipe may end a thread's loops after 65,535 turns.
    constexpr int64_t most_turns = 1 << 15;
    shader.define("AT_ONCE", method.op->adds()
                                 ? std::clamp<int64_t>(ceil_div(method.count, most_turns), 1, 256)
                                 : 1);
    report_faults(shader, method.op);
    finish_threads(shader, element_count(shape));
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_pass(const generic::Pass& pass, Gpu& gpu) {
  const auto plan = [&](const auto& method) -> std::unique_ptr<Kernel> {
    return std::make_unique<PassKernel>(method, pass.task, gpu);
  };
  return std::visit(plan, pass.method);
}

KernelEntry elementwise_kernel() {
  return KernelEntry::of<PassKernel>("elementwise", generic::any_outputs);
}

}  // namespace kingpost::webgpu
