#include "backends/cpu/conv/problem.h"

namespace kingpost::cpu {

namespace {

bool reads_in_epilogue(const Task& task, int operand) {
  return std::ranges::any_of(task.epilogue.terms, [&](const Expression::Term& term) {
    return term.kind == Expression::Term::Kind::operand && term.index == operand;
  });
}

}  // namespace

bool ConvProblem::matches(const Task& task) {
  return task.main<ConvTransposeOp>() != nullptr && task.calls.size() == 1 &&
         task.prologue.empty() && !task.before && !task.after && reads_dense(task) &&
         (features_of(task) & ~(feature::reshapes | feature::partial_outputs)) == 0 &&
         task.output().dtype == task.input(0).type.dtype && Formula::accepts(task, task.epilogue);
}

ConvProblem::ConvProblem(const Task& task)
    : ConvGeometry(task.main<ConvTransposeOp>()->geometry()),
      x(input_slot(task, 0)),
      w(input_slot(task, 1)),
      bias(input_slot(task, 2)),
      constant_weights(w.operand == x.operand || reads_in_epilogue(task, w.operand)
                           ? nullptr
                           : task.input(1).constant) {
  for (const ConvAxis& axis : axes) {
    in_pixels *= axis.in;
    out_pixels *= axis.out;
    taps *= axis.taps;
  }
}

void ConvProblem::read_bias(const Routines& routines, const Launch& launch, int64_t first,
                            int64_t count, float* out) const {
  if (const In values = bias.in(launch)) return routines.convert(values + first, {out}, count);
  std::fill_n(out, count, 0.0F);
}

void ConvProblem::read_weights(const Routines& routines, const Launch* launch, int64_t group,
                               int64_t channel, Range outputs, float* out) const {
  const int64_t first = ((group * in_channels + channel) * out_channels + outputs.begin) * taps;
  const int64_t count = outputs.size() * taps;
  if (launch != nullptr) return routines.convert(w.in(*launch) + first, {out}, count);
  constant_weights->read(first, count, out + count);
  routines.convert({out + count, w.dtype}, {out}, count);
}

void InPlaceEpilogue::apply(const Launch& launch, int64_t first, int64_t count) const {
  if (empty()) return;
  const Out y = Out{pointer(launch.outputs[0]), dtype_} + first;
  if (dtype_ == DType::f32) {
    return formula_.evaluate(launch, first, count, std::array{static_cast<const float*>(y.data)},
                             y);
  }
  std::array<float, 2048> wide;  // NOLINT(*-member-init)
  for (int64_t done = 0; done < count; done += std::ssize(wide)) {
    const int64_t part = std::min(count - done, std::ssize(wide));
    routines_.convert((y + done).in(), {wide.data()}, part);
    formula_.evaluate(launch, first + done, part, std::array<const float*, 1>{wide.data()},
                      y + done);
  }
}

double shared_cycles(const Cpu& cpu, int64_t items, double item_cycles) {
  // Large items leave the other threads idle for longer when one falls behind.
  const double rounds = real(ceil_div(items, cpu.threads())) + (cpu.threads() > 1 ? 0.1 : 0);
  return item_cycles * rounds * real(cpu.threads());
}

}  // namespace kingpost::cpu
