#include "backends/cpu/formula/tile_epilogue.h"

#include <cmath>

#include "ops/scalar/table.h"

namespace kingpost::cpu {

bool TileEpilogue::add(const Task& task, const Expression::Term& addend, const PitchOf& pitch_of) {
  if (addend.kind != Expression::Term::Kind::operand || addend.dtype != DType::f32) return false;
  const std::optional<int64_t> pitch = pitch_of(task.operands[addend.index]);
  const bool is_bias = pitch == 0;
  if (!pitch || (is_bias ? clamps_ : has_residual() && bounds_.pitch != *pitch)) return false;
  if (!is_bias) bounds_.pitch = *pitch;
  Slot& slot = is_bias ? bias_ : clamps_ ? after_ : before_;
  return std::exchange(slot, Slot(task, addend.index)).operand < 0;
}

bool TileEpilogue::scale(const Task& task, const Expression::Term& factor,
                         const PitchOf& pitch_of) {
  const bool is_first = !clamps_ && bias_.operand < 0 && before_.operand < 0;
  return is_first && factor.kind == Expression::Term::Kind::operand && factor.dtype == DType::f32 &&
         pitch_of(task.operands[factor.index]) == 0 &&
         std::exchange(scale_, Slot(task, factor.index)).operand < 0;
}

bool TileEpilogue::clamp(const Expression::Term* low, const Expression::Term* high) {
  const auto take = [](const Expression::Term* term, float& bound) {
    if (term != nullptr) bound = term->real;
    return term == nullptr || (term->kind == Expression::Term::Kind::literal && !std::isnan(bound));
  };
  return !std::exchange(clamps_, true) && take(low, bounds_.low) && take(high, bounds_.high);
}

std::optional<TileEpilogue> TileEpilogue::from(const Task& task, int64_t columns) {
  const auto found = from(task, [&](const Operand& operand) -> std::optional<int64_t> {
    Dims shape = task.epilogue.shape;
    Dims strides = broadcast_strides(operand.type.shape, operand.strides, shape);
    merge_axes(shape, strides);
    if (strides == Dims{0, 1} && shape[1] == columns) return 0;
    return strides == Dims{1} ? std::optional(columns) : std::nullopt;
  });
  return found && found->scale_.operand < 0 ? found : std::nullopt;
}

std::optional<TileEpilogue> TileEpilogue::from(const Task& task, const PitchOf& pitch_of) {
  using Term = Expression::Term;
  const std::vector<Term>& terms = task.epilogue.terms;
  if (terms.empty() || task.calls.size() != 1 || !task.epilogue.kept.empty()) return std::nullopt;
  TileEpilogue epilogue;
  const Term zero{.kind = Term::Kind::literal};
  int latest = -1;
  for (int index = 0; index < std::ssize(terms); ++index) {
    const Term& term = terms[index];
    if (term.kind == Term::Kind::reduce) return std::nullopt;
    if (term.kind == Term::Kind::result) latest = index;
    if (term.kind != Term::Kind::apply) continue;
    const auto [a, b, c] = term.arguments;
    const bool follows = latest >= 0 && (a == latest || (b == latest && c < 0));
    const Term* other = b < 0 ? nullptr : &terms[a == latest ? b : a];
    const Function f = term.function;
    const bool fits =
        follows && (f == function_of<scalar::Add>       ? epilogue.add(task, *other, pitch_of)
                    : f == function_of<scalar::Mul>     ? epilogue.scale(task, *other, pitch_of)
                    : f == function_of<scalar::Relu>    ? epilogue.clamp(&zero, nullptr)
                    : f == function_of<scalar::Maximum> ? epilogue.clamp(other, nullptr)
                    : f == function_of<scalar::Minimum>
                        ? epilogue.clamp(nullptr, other)
                        : f == function_of<scalar::Clip> && epilogue.clamp(other, &terms[c]));
    if (!fits) return std::nullopt;
    latest = index;
  }
  return epilogue;
}

Finishing TileEpilogue::at(const Launch& launch, int64_t row, int64_t column) const {
  const int64_t position = row * bounds_.pitch + column;
  const auto floats = [&](const Slot& slot, int64_t first) {
    return slot.operand < 0 ? nullptr : static_cast<const float*>((slot.in(launch) + first).data);
  };
  Finishing finishing = bounds_;
  finishing.scale = floats(scale_, column);
  finishing.bias = floats(bias_, column);
  finishing.before = floats(before_, position);
  finishing.after = floats(after_, position);
  return finishing;
}

}  // namespace kingpost::cpu
