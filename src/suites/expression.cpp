#include "suites/expression.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {
namespace {

constexpr int max_expression_depth = 64;
constexpr std::size_t max_expression_arguments = 64;

using Arguments = std::vector<Attribute>;

double operand(const Attribute& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  return to_number(value);
}

double quotient(double a, double b) {
  if (b == 0) reject("division by zero");
  return a / b;
}

Attribute dim_of(const Arguments& arguments) {
  const std::vector<int64_t> shape = to_list(arguments[0]);
  const int64_t axis = to_integer(arguments[1]);
  const auto rank = static_cast<int64_t>(shape.size());
  if (axis < -rank || axis >= rank) reject("dim: a shape of rank {} has no axis {}", rank, axis);
  return shape[axis < 0 ? axis + rank : axis];
}

Attribute numel_of(const Arguments& arguments) {
  double product = 1;
  for (const int64_t size : to_list(arguments[0])) product *= static_cast<double>(size);
  return product;
}

struct ExpressionFunction {
  std::string_view name;
  std::size_t arity;  ///< 0 for one or more.
  Attribute (*apply)(const Arguments&);
};

// clang-format off
constexpr std::array<ExpressionFunction, 11> expression_functions{{
    {"dim", 2, dim_of},
    {"numel", 1, numel_of},
    {"rank", 1, [](const Arguments& a) -> Attribute { return std::ssize(to_list(a[0])); }},
    {"ceil", 1, [](const Arguments& a) -> Attribute { return std::ceil(operand(a[0])); }},
    {"floor", 1, [](const Arguments& a) -> Attribute { return std::floor(operand(a[0])); }},
    {"sqrt", 1, [](const Arguments& a) -> Attribute { return std::sqrt(operand(a[0])); }},
    {"ceilDiv", 2, [](const Arguments& a) -> Attribute {
       return std::ceil(quotient(operand(a[0]), operand(a[1])));
     }},
    {"pow", 2, [](const Arguments& a) -> Attribute {
       return std::pow(operand(a[0]), operand(a[1]));
     }},
    {"min", 0, [](const Arguments& a) { return std::ranges::min(a, {}, operand); }},
    {"max", 0, [](const Arguments& a) { return std::ranges::max(a, {}, operand); }},
    {"if", 3, [](const Arguments& a) { return is_true(a[0]) ? a[1] : a[2]; }},
}};
// clang-format on

Attribute finite(Attribute value) {
  const auto* real = std::get_if<double>(&value);
  if (real && !std::isfinite(*real)) reject("the result is not a finite number");
  return value;
}

/// Evaluates as it parses, by recursive descent.
class Evaluator {
 public:
  Evaluator(std::string_view text, const Attributes& names) : rest_(text), names_(names) {}

  Attribute run() {
    Attribute value = sum();
    if (!trim(rest_).empty()) expected("an operator");
    return value;
  }

 private:
  bool accept(char symbol) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    reject("expected {} at {}", what, rest_.empty() ? "the end" : excerpt(rest_));
  }

  Attribute sum() {
    for (Attribute value = product();;) {
      const bool plus = accept('+');
      if (!plus && !accept('-')) return value;
      const double right = operand(product());
      value = finite(operand(value) + (plus ? right : -right));
    }
  }

  Attribute product() {
    for (Attribute value = factor();;) {
      const bool times = accept('*');
      if (!times && !accept('/')) return value;
      const double right = operand(factor());
      value = finite(times ? operand(value) * right : quotient(operand(value), right));
    }
  }

  Attribute factor() {
    if (++depth_ > max_expression_depth) {
      reject("nesting is deeper than the limit of {} levels", max_expression_depth);
    }
    Attribute value = atom();
    --depth_;
    return finite(std::move(value));
  }

  Attribute atom() {
    if (accept('-')) return -operand(factor());
    if (accept('+')) return operand(factor());
    if (accept('(')) {
      Attribute value = sum();
      if (!accept(')')) expected("')'");
      return value;
    }
    const bool letter = !rest_.empty() && (std::isalpha(rest_[0] & 0xFF) != 0 || rest_[0] == '_');
    return letter ? name_or_call() : number();
  }

  Attribute number() {
    double value = 0;
    const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) expected("a number or a name");
    rest_.remove_prefix(static_cast<std::size_t>(stop - rest_.data()));
    return value;
  }

  Attribute name_or_call() {
    const auto in_name = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.';
    };
    const std::string_view name(rest_.begin(), std::ranges::find_if_not(rest_, in_name));
    rest_.remove_prefix(name.size());
    if (accept('(')) return call(name);
    const auto found = names_.find(name);
    if (found == names_.end()) reject("unknown name {}", excerpt(name));
    return found->second;
  }

  Attribute call(std::string_view name) {
    const auto* function = std::ranges::find(expression_functions, name, &ExpressionFunction::name);
    if (function == expression_functions.end()) reject("unknown function {}", excerpt(name));
    Arguments arguments{sum()};
    while (accept(',')) {
      if (arguments.size() == max_expression_arguments) {
        reject("{} is over the limit of {} arguments", name, max_expression_arguments);
      }
      arguments.push_back(sum());
    }
    if (!accept(')')) expected("')'");
    if (function->arity != 0 && arguments.size() != function->arity) {
      reject("{} takes {} arguments, not {}", name, function->arity, arguments.size());
    }
    return function->apply(arguments);
  }

  std::string_view rest_;
  const Attributes& names_;
  int depth_ = 0;
};

}  // namespace

Attribute evaluate(std::string_view expression, const Attributes& names) {
  try {
    return Evaluator(expression, names).run();
  } catch (const Error& error) {
    reject("{} in {}", error.what(), excerpt(expression));
  }
}

bool is_true(const Attribute& value) {
  if (std::holds_alternative<std::vector<int64_t>>(value)) return !is_unset(value);
  return operand(value) != 0;
}

}  // namespace kingpost
