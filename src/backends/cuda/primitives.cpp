// Plans for maps, and for the passes of backends/generic/passes.h.
#include "backends/cuda/device/lines.h"
#include "backends/cuda/formula.h"
#include "backends/cuda/kernels.h"

namespace kingpost::cuda {
namespace {

class ElementwiseKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(task.calls.empty() &&
                  FormulaPlan::accepts(task, task.epilogue, task.outputs.size()));
  }

  ElementwiseKernel(const Task& task, Gpu& gpu) : pass_(gpu, task) {}

  std::string describe() const override { return pass_.describe(); }
  void enqueue(const Launch& launch) override { pass_.enqueue(launch); }

 private:
  MapPass pass_;
};

/// One launch, whose tensors are a pass's operands and outputs.
template <class Params>
class PassKernel final : public Kernel {
 public:
  explicit PassKernel(const Task& task) : task_(task) {}

  /// Has the line stand for that operand or output, if the pass has it.
  void read(Line& line, int operand) {
    if (operand >= std::ssize(task_.operands)) return;
    line.dtype = task_.operands[operand].type.dtype;
    lines_.emplace_back(&line, start_of(task_, operand));
  }
  void write(Line& line, int output) {
    if (!task_.outputs[output]) return;
    line.dtype = task_.outputs[output].value().dtype;
    lines_.emplace_back(&line, Place::output(output));
  }
  void evaluate(Formula& program, const FormulaPlan& formula) {
    for (std::size_t i = 0; i < formula.tensors.size(); ++i) {
      lines_.emplace_back(&program.tensors[i], formula.tensors[i].place);
    }
  }

  std::string describe() const override { return {}; }

  void enqueue(const Launch& launch) override {
    for (const auto& [line, place] : lines_) line->data = place.in(launch);
    launcher.launch();
  }

  Launcher<Params> launcher;

 private:
  const Task& task_;
  std::vector<std::pair<Line*, Place>> lines_;
};

std::unique_ptr<Kernel> pass_kernel(const generic::Map& /*method*/, const Task& task, Gpu& gpu) {
  return std::make_unique<ElementwiseKernel>(task, gpu);
}

std::unique_ptr<Kernel> pass_kernel(const generic::Reduce& method, const Task& task, Gpu& gpu) {
  const FormulaPlan formula(task, task.epilogue);
  RowSplit split = formula.longest_rows(task.epilogue.shape);
  split.first_axis = std::max(split.first_axis, method.split);
  const int64_t outer = method.lines_are_rows ? method.lines : method.length;

  auto kernel = std::make_unique<PassKernel<ReduceParams>>(task);
  ReduceParams& p = kernel->launcher.params;
  p = {formula.lay_out(split), {},          method.reduction,
       method.lines_are_rows,  outer,       split.rows() / outer,
       split.length(),         method.parts};
  kernel->evaluate(p.formula, formula);
  kernel->write(p.out, 0);
  Grid grid =
      grid_over(method.parts *
                (method.lines_are_rows ? outer : p.rows * ceil_div(p.length, formula.width())));
  grid.shared_bytes = formula.shared_bytes();
  kernel->launcher.plan(gpu, reduce_entry(formula.has_integers), grid);
  return kernel;
}

std::unique_ptr<Kernel> pass_kernel(const generic::Scan& method, const Task& task, Gpu& gpu) {
  const auto [outer, length, inner] = method.lines;
  auto kernel = std::make_unique<PassKernel<CumulativeParams>>(task);
  CumulativeParams& p = kernel->launcher.params;
  p = {{},    {},     {},    method.reduction, method.gives_totals,
       outer, length, inner, method.run,       method.runs()};
  kernel->read(p.x, 0);
  kernel->read(p.carries, 1);
  kernel->write(p.out, 0);
  kernel->launcher.plan(gpu, cumulative_entry(), grid_over(outer * p.runs * inner));
  return kernel;
}

std::unique_ptr<Kernel> pass_kernel(const generic::Merge& method, const Task& task, Gpu& gpu) {
  const auto [outer, length, inner] = method.lines;
  const generic::Merge next = method.next();
  auto kernel = std::make_unique<PassKernel<MergeParams>>(task);
  MergeParams& p = kernel->launcher.params;
  p = {{},          {},    {},         {},          method.largest, method.wrap,    outer,
       length,      inner, method.run, method.ways, method.held(),  method.slots(), next.held(),
       next.slots()};
  kernel->read(p.x, 0);
  kernel->read(p.places, 1);
  kernel->write(p.new_values, 0);
  kernel->write(p.new_places, 1);
  kernel->launcher.plan(gpu, merge_entry(), grid_over(outer * p.slots * inner));
  return kernel;
}

Strided lines_over(const Task& task, const generic::LineStrides& strides) {
  return {{.step = strides.along}, make_walk(task.output().shape, strides.between)};
}

std::unique_ptr<Kernel> pass_kernel(const generic::Take& method, const Task& task, Gpu& gpu) {
  auto kernel = std::make_unique<PassKernel<TakeParams>>(task);
  TakeParams& p = kernel->launcher.params;
  p = {lines_over(task, method.x),
       lines_over(task, {method.index_strides}),
       {},
       element_count(task.output().shape),
       method.length,
       gpu.reporter_for(*method.op)};
  kernel->read(p.x, 0);
  kernel->read(p.indices, 1);
  kernel->write(p.out, 0);
  kernel->launcher.plan(gpu, take_entry(), grid_over(p.elements));
  return kernel;
}

std::unique_ptr<Kernel> pass_kernel(const generic::Put& method, const Task& task, Gpu& gpu) {
  auto kernel = std::make_unique<PassKernel<PutParams>>(task);
  PutParams& p = kernel->launcher.params;
  p = {{},
       {},
       {},
       lines_over(task, method.indices),
       lines_over(task, method.values),
       method.op->adds(),
       element_count(task.output().shape),
       method.lines.length,
       method.lines.inner,
       method.count,
       gpu.reporter_for(*method.op)};
  kernel->read(p.x, 0);
  kernel->read(p.indices, 1);
  kernel->read(p.values, 2);
  kernel->read(p.order, 3);
  kernel->write(p.out, 0);
  kernel->launcher.plan(gpu, put_entry(), grid_over(p.elements));
  return kernel;
}

}  // namespace

bool can_run(const generic::Pass& pass, const Gpu& /*gpu*/) {
  const Task& task = pass.task;
  return task.epilogue.empty() || FormulaPlan::fits(task.epilogue, task.outputs.size());
}

std::unique_ptr<Kernel> plan_pass(const generic::Pass& pass, Gpu& gpu) {
  return std::visit([&](const auto& method) { return pass_kernel(method, pass.task, gpu); },
                    pass.method);
}

KernelEntry elementwise_kernel() {
  return KernelEntry::of<ElementwiseKernel>("elementwise", generic::any_outputs);
}

}  // namespace kingpost::cuda
