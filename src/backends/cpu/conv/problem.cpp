#include "backends/cpu/conv/problem.h"

namespace kingpost::cpu {

bool ConvProblem::matches(const Task& task) {
  return task.is_plain() && task.main<ConvTransposeOp>() != nullptr &&
         reads_dense(task, task.calls.front());
}

ConvProblem::ConvProblem(const Task& task)
    : ConvGeometry(task.main<ConvTransposeOp>()->geometry()),
      x(input_slot(task, 0)),
      w(input_slot(task, 1)),
      bias(input_slot(task, 2)),
      constant_weights(w.operand == x.operand ? nullptr : task.input(1).constant) {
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

double shared_cycles(const Cpu& cpu, int64_t items, double item_cycles) {
  // Large items leave the other threads idle for longer when one falls behind.
  const double rounds = real(ceil_div(items, cpu.threads())) + (cpu.threads() > 1 ? 0.1 : 0);
  return item_cycles * rounds * real(cpu.threads());
}

}  // namespace kingpost::cpu
