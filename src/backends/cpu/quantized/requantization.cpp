#include "backends/cpu/quantized/requantization.h"

#include <cmath>

#include "ops/model_parts/quantized.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu {

/// Follows the terms from the product's result. The value so far is factor * clip(u) + offset,
/// where u is the linear part of the first stage or of the second. Each method returns false if it
/// is stuck.
class Requantization::Matcher {
 public:
  Matcher(const Task& task, const std::vector<std::optional<Spacing>>& spacings)
      : task_(task), terms_(task.epilogue.terms), spacings_(spacings) {}

  std::optional<Requantization> run() {
    const DType dtype = task_.output().dtype;
    if (!terms_.empty() &&
        (dtype == DType::i32 || task_.calls[0].op->outputs()[0].dtype != DType::f32 ||
         !follow(static_cast<int>(terms_.size()) - 1) || !close_clip())) {
      return std::nullopt;
    }
    if (!terms_.empty() && dtype != DType::f32 && !fits_bytes(dtype)) return std::nullopt;
    form().last_factor = static_cast<float>(line_.factor);
    form().last_offset = static_cast<float>(line_.offset);
    return std::move(result_);
  }

 private:
  using Term = Expression::Term;
  static constexpr double endless = std::numeric_limits<double>::infinity();

  struct Line {
    double factor = 1, offset = 0;
  };

  IntegerFinishing& form() { return result_.form_; }
  bool is_linear() const { return !rounds_ && low_ == -endless && high_ == endless; }

  bool has_result(int index) const {
    return index >= 0 && (terms_[index].kind == Term::Kind::result ||
                          std::ranges::any_of(terms_[index].arguments,
                                              [this](int each) { return has_result(each); }));
  }

  std::optional<double> number_at(int index) const {
    if (index < 0 || terms_[index].kind != Term::Kind::literal) return std::nullopt;
    const float number = terms_[index].real;
    return std::isnan(number) || terms_[index].is_integer() ? std::nullopt : std::optional(number);
  }

  /// The line after a function of it, which is argument `own`, and a number.
  std::optional<Line> line_through(const Term& term, int own, Line line) const {
    const std::optional<double> number = number_at(term.arguments[1 - own]);
    if (!number || !std::isfinite(*number)) return std::nullopt;
    const Function f = term.function;
    if (f == function_of<scalar::Add>) return Line{line.factor, line.offset + *number};
    if (f == function_of<scalar::Sub> && own == 0) return Line{line.factor, line.offset - *number};
    const bool divides = f == function_of<scalar::Div> && own == 0;
    if (*number <= 0 || (!divides && f != function_of<scalar::Mul>)) return std::nullopt;
    const double factor = divides ? 1 / *number : *number;
    return Line{line.factor * factor, line.offset * factor};
  }

  bool follow(int index) {
    const Term& term = terms_[index];
    if (term.kind == Term::Kind::result) return true;
    const auto [a, b, c] = term.arguments;
    const int own = has_result(a) ? 0 : 1;
    if (term.kind != Term::Kind::apply || has_result(a) == has_result(b) || has_result(c) ||
        !follow(term.arguments[own])) {
      return false;
    }
    const Function f = term.function;
    if (f == function_of<scalar::Copy>) return term.dtype == DType::f32 || fits_bytes(term.dtype);
    if (term.dtype != DType::f32) return false;
    if (const std::optional<Line> line = line_through(term, own, line_)) {
      line_ = *line;
      return true;
    }
    const int other = term.arguments[1 - own];
    if (f == function_of<scalar::Round>) return round();
    if (f == function_of<scalar::Relu>) return clip(0, endless);
    if (f == function_of<scalar::Maximum>) return clip(number_at(other), endless);
    if (f == function_of<scalar::Minimum>) return clip(-endless, number_at(other));
    if (f == function_of<scalar::Clip>) return own == 0 && clip(number_at(b), number_at(c));
    if (f == function_of<scalar::Mul>) return by_column(other, true);
    return f == function_of<scalar::Add> && (by_column(other, false) || add_residual(other));
  }

  bool fits_bytes(DType dtype) const {
    const double least = dtype == DType::i8 ? -128 : 0;
    return is_byte(dtype) && rounds_ && line_.factor == 1 &&
           line_.offset == std::floor(line_.offset) && low_ + line_.offset >= least &&
           high_ + line_.offset <= least + 255;
  }

  bool clip(std::optional<double> low, std::optional<double> high) {
    if (!low || !high || *low > *high) return false;
    const auto inside = [&](double end) { return (end - line_.offset) / line_.factor; };
    low_ = std::clamp(low_, inside(*low), inside(*high));
    high_ = std::clamp(high_, inside(*low), inside(*high));
    return true;
  }

  /// Moves the line into the stage's linear part.
  void absorb_line() {
    const auto [factor, offset] = std::exchange(line_, {});
    low_ = low_ * factor + offset;
    high_ = high_ * factor + offset;
    if (!form().has_second) {
      result_.steps_.push_back({static_cast<float>(factor), static_cast<float>(offset)});
      return;
    }
    form().factor = static_cast<float>(form().factor * factor);
    form().residual_factor = static_cast<float>(form().residual_factor * factor);
    form().offset = static_cast<float>(form().offset * factor + offset);
  }

  bool close_clip() {
    const auto is_small_and_whole = [](double end) {
      return std::abs(end) < 0x1p22 && std::abs(end - std::nearbyint(end)) < 1e-9;
    };
    (form().has_second ? form().second : form().first) = {static_cast<float>(low_),
                                                          static_cast<float>(high_), rounds_};
    return !rounds_ || (is_small_and_whole(low_) && is_small_and_whole(high_));
  }

  bool start_second() {
    if (form().has_second || !close_clip()) return false;
    form().has_second = true;
    low_ = -endless;
    high_ = endless;
    rounds_ = false;
    absorb_line();
    return true;
  }

  bool round() {
    if (rounds_ && !start_second()) return false;
    absorb_line();
    low_ = std::nearbyint(low_);
    high_ = std::nearbyint(high_);
    return rounds_ = true;
  }

  bool by_column(int index, bool multiplies) {
    const Term& term = terms_[index];
    if (term.kind != Term::Kind::operand || term.dtype != DType::f32 || form().has_second ||
        !is_linear()) {
      return false;
    }
    const std::optional<Spacing>& spacing = spacings_[term.index];
    if (!spacing || spacing->image != 0 || spacing->pixel != 0) return false;
    absorb_line();
    result_.steps_.push_back({1, 0, Slot(task_, term.index), spacing->channel, multiplies});
    return true;
  }

  /// The term as a line in one operand, which becomes the residual.
  std::optional<Line> residual_line(int index) {
    const Term& term = terms_[index];
    if (term.kind == Term::Kind::operand) {
      const std::optional<Spacing>& spacing = spacings_[term.index];
      if (!spacing || (term.dtype != DType::f32 && !is_byte(term.dtype))) return std::nullopt;
      result_.residual = Slot(task_, term.index);
      result_.residual_spacing = *spacing;
      return Line{};
    }
    if (term.kind != Term::Kind::apply || term.dtype != DType::f32) return std::nullopt;
    const int own = number_at(term.arguments[0]) && term.arguments[1] >= 0 ? 1 : 0;
    const std::optional<Line> line = residual_line(term.arguments[own]);
    return !line || term.function == function_of<scalar::Copy> ? line
                                                               : line_through(term, own, *line);
  }

  bool add_residual(int index) {
    const std::optional<Line> line = residual_line(index);
    if (!line || !start_second()) return false;
    form().residual_factor = static_cast<float>(line->factor);
    form().offset += static_cast<float>(line->offset);
    return true;
  }

  const Task& task_;
  const std::vector<Term>& terms_;
  const std::vector<std::optional<Spacing>>& spacings_;
  Requantization result_;
  Line line_;
  double low_ = -endless, high_ = endless;
  bool rounds_ = false;
};

std::optional<Requantization> Requantization::from(
    const Task& task, const std::vector<std::optional<Spacing>>& spacings) {
  // The search for the result would take long in a large tangle, and none has the form.
  constexpr std::size_t most_terms = 64;
  std::vector<int> uses(task.epilogue.terms.size());
  for (const Expression::Term& term : task.epilogue.terms) {
    for (const int argument : term.arguments) {
      if (argument >= 0 && ++uses[argument] > 1) return std::nullopt;
    }
  }
  return uses.size() > most_terms ? std::nullopt : Matcher(task, spacings).run();
}

void Requantization::fill_columns(const Launch& launch, Range columns, float* scales,
                                  float* shifts) const {
  const int64_t count = columns.size();
  std::fill_n(scales, count, 1.0F);
  std::fill_n(shifts, count, 0.0F);
  for (const ColumnStep& step : steps_) {
    const auto* given = static_cast<const float*>(step.operand.in(launch).data);
    if (given == nullptr && step.scale == 1 && step.shift == 0) continue;
    for (int64_t j = 0; j < count; ++j) {
      const float own = given == nullptr ? step.shift : given[(columns.begin + j) * step.stride];
      const float scale = step.multiplies ? own : step.scale;
      scales[j] *= scale;
      shifts[j] = shifts[j] * scale + (step.multiplies ? 0 : own);
    }
  }
}

}  // namespace kingpost::cpu
