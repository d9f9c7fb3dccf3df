// A body runs once on values that are names, and each operation on those adds a line of WGSL.
#include "backends/webgpu/functions.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <vector>

#include "ops/scalar/table.h"

namespace kingpost::webgpu {
namespace {

/// An expression, and the lines of the function that it is in. One of literals alone has none.
struct Text {
  std::string words;
  std::vector<std::string>* lines = nullptr;
};

/// The pattern, with the arguments in its braces.
Text written(std::string_view pattern, const Text& a, const Text& b = {}, const Text& c = {}) {
  Text result{fmt::format(fmt::runtime(pattern), a.words, b.words, c.words)};
  for (const Text* argument : {&a, &b, &c}) {
    if (argument->lines != nullptr) result.lines = argument->lines;
  }
  if (result.lines == nullptr) return result;
  const std::string name = fmt::format("v{}", result.lines->size());
  result.lines->push_back(fmt::format("  let {} = {};\n", name, result.words));
  return {name, result.lines};
}

struct TruthText : Text {};

TruthText operator&(const TruthText& a, const TruthText& b) { return {written("({} & {})", a, b)}; }
TruthText operator|(const TruthText& a, const TruthText& b) { return {written("({} | {})", a, b)}; }
TruthText operator!(const TruthText& a) { return {written("(!{})", a)}; }

struct RealText : Text {
  RealText(Text text) : Text(std::move(text)) {}
  RealText(float value) : Text{splat_real(value)} {}
};

using R = const RealText&;

RealText operator-(R a) { return written("real_negative({})", a); }
RealText operator+(R a, R b) { return written("real_add({}, {})", a, b); }
RealText operator-(R a, R b) { return written("real_sub({}, {})", a, b); }
RealText operator*(R a, R b) { return written("real_mul({}, {})", a, b); }
RealText operator/(R a, R b) { return written("real_div({}, {})", a, b); }
TruthText operator==(R a, R b) { return {written("real_equal({}, {})", a, b)}; }
TruthText operator!=(R a, R b) { return !(a == b); }
TruthText operator<(R a, R b) { return {written("real_less({}, {})", a, b)}; }
TruthText operator>(R a, R b) { return b < a; }
TruthText operator<=(R a, R b) { return {written("real_less_equal({}, {})", a, b)}; }
[[maybe_unused]] TruthText operator>=(R a, R b) { return b <= a; }

RealText select(const TruthText& truth, R a, R b) {
  return written("real_select({}, {}, {})", truth, a, b);
}
TruthText is_nan(R x) { return {written("is_nan({})", x)}; }
RealText abs(R x) { return written("real_abs({})", x); }
RealText copysign(R size, R sign) { return written("real_copysign({}, {})", size, sign); }
RealText floor(R x) { return written("real_floor({})", x); }
RealText nearest(R x) { return written("real_nearest({})", x); }
RealText sqrt(R x) { return written("real_sqrt({})", x); }
RealText fmod(R a, R b) { return written("real_fmod({}, {})", a, b); }
RealText exp(R x) { return written("real_exp({})", x); }
RealText expm1(R x) { return written("real_expm1({})", x); }
RealText log(R x) { return written("real_log({})", x); }
RealText log2(R x) { return written("real_log2({})", x); }
RealText log1p(R x) { return written("real_log1p({})", x); }
RealText sin(R x) { return written("real_sin({})", x); }
RealText cos(R x) { return written("real_cos({})", x); }
RealText greater_of(R a, R b) { return written("real_greater_of({}, {})", a, b); }
RealText lesser_of(R a, R b) { return written("real_lesser_of({}, {})", a, b); }
RealText exp_nonpositive(R x) { return written("real_exp_nonpositive({})", x); }
RealText positive_power(R x, R y) { return written("real_positive_power({}, {})", x, y); }

struct WholeText : Text {
  WholeText(Text text) : Text(std::move(text)) {}
  WholeText(int value) : Text{splat_integer(value)} {}
};

using W = const WholeText&;

WholeText operator+(W a, W b) { return written("whole_add({}, {})", a, b); }
WholeText operator-(W a, W b) { return written("whole_sub({}, {})", a, b); }
WholeText operator*(W a, W b) { return written("whole_mul({}, {})", a, b); }
WholeText operator&(W a, W b) { return written("whole_and({}, {})", a, b); }
WholeText operator|(W a, W b) { return written("whole_or({}, {})", a, b); }
WholeText operator^(W a, W b) { return written("whole_xor({}, {})", a, b); }
TruthText operator==(W a, W b) { return {written("whole_equal({}, {})", a, b)}; }
TruthText operator!=(W a, W b) { return !(a == b); }
TruthText operator<(W a, W b) { return {written("whole_less({}, {})", a, b)}; }
TruthText operator>(W a, W b) { return b < a; }
TruthText operator<=(W a, W b) { return {written("whole_less_equal({}, {})", a, b)}; }

WholeText select(const TruthText& truth, W a, W b) {
  return written("whole_select({}, {}, {})", truth, a, b);
}
WholeText quotient(W a, W b) { return written("whole_quotient({}, {})", a, b); }
WholeText whole_power(W a, W b) { return written("whole_power({}, {})", a, b); }

using Arguments = std::array<Text, most_arguments>;

template <class F>
Text body_of(const Arguments& x, bool of_integers) {
  if constexpr (scalar::takes_integers<F>) {
    if (of_integers) return scalar::integer_body<F, WholeText>(x[0], x[1], x[2]);
  }
  return scalar::real_body<F, RealText>(x[0], x[1], x[2]);
}

}  // namespace

std::string splat_real(float value) {
  return fmt::format("real_of_bits({:#x}u)", std::bit_cast<std::uint32_t>(value));
}

std::string splat_integer(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return fmt::format("whole_of_bits({:#x}u, {:#x}u)", bits & 0xffffffffU, bits >> 32);
}

std::string function_name(Function function, const Sort& sort) {
  return fmt::format("apply_{}_{}", sort.prefix, traits_of(function).description.name());
}

std::string function_text(Function function, const Sort& sort) {
  std::vector<std::string> lines;
  std::vector<std::string> parameters;
  Arguments arguments;
  for (int i = 0; i < arity_of(function); ++i) {
    arguments.at(i) = {fmt::format("x{}", i), &lines};
    parameters.push_back(fmt::format("x{}: {}", i, sort.type));
  }
  Text (*body)(const Arguments&, bool) = nullptr;
  with_function(function, [&]<class F>(F /*function*/) { body = body_of<F>; });
  const Text result = body(arguments, sort == integers);
  return fmt::format("fn {}({}) -> {} {{\n{}  return {};\n}}\n", function_name(function, sort),
                     fmt::join(parameters, ", "), sort.type, fmt::join(lines, ""), result.words);
}

}  // namespace kingpost::webgpu
