// The table of scalar functions. Each is a struct in one of the files below, with:
//
//     traits   its description, types and error
//     exact    its value in f64, for the reference
//     real     its body for floats, in the terms of body.h
//     integer  its body for integers, unless its typing is `real`
#pragma once

#include <utility>

#include "ops/scalar/activations.h"
#include "ops/scalar/arithmetic.h"
#include "ops/scalar/transcendental.h"

namespace kingpost::scalar {

using Table = decltype(std::tuple_cat(Arithmetic(), Transcendental(), Activations()));

inline constexpr int function_count = std::tuple_size_v<Table>;

template <int Index>
using FunctionAt = std::tuple_element_t<Index, Table>;

template <class F, int Index = 0>
constexpr int index_in_table() {
  if constexpr (std::is_same_v<F, FunctionAt<Index>>) {
    return Index;
  } else {
    return index_in_table<F, Index + 1>();
  }
}

template <class... Arguments>
constexpr int count_arguments(double (* /*exact*/)(Arguments...)) {
  return sizeof...(Arguments);
}

template <class F>
inline constexpr int arity = count_arguments(F::exact);

template <class F>
inline constexpr bool takes_integers = F::traits.typing != Typing::real;

/// The bodies, on as many of the arguments as each takes.
template <class F, class V>
KINGPOST_BODY V real_body(const V& a, const V& b, const V& c) {
  if constexpr (arity<F> == 1) return F::real(a);
  if constexpr (arity<F> == 2) return F::real(a, b);
  if constexpr (arity<F> == 3) return F::real(a, b, c);
}

template <class F, class I>
KINGPOST_BODY I integer_body(const I& a, const I& b, const I& c) {
  if constexpr (arity<F> == 1) return F::integer(a);
  if constexpr (arity<F> == 2) return F::integer(a, b);
  if constexpr (arity<F> == 3) return F::integer(a, b, c);
}

/// By halves, since nvcc would make a long chain of branches of a list.
template <int Begin, int End, class Visit>
KINGPOST_BODY void visit_among(Function function, const Visit& visit) {
  constexpr int middle = (Begin + End) / 2;
  if constexpr (middle == Begin) {
    visit(FunctionAt<Begin>());
  } else if (static_cast<int>(function) < middle) {
    visit_among<Begin, middle>(function, visit);
  } else {
    visit_among<middle, End>(function, visit);
  }
}

}  // namespace kingpost::scalar

namespace kingpost {

template <class F>
inline constexpr auto function_of = static_cast<Function>(scalar::index_in_table<F>());

/// Calls visit(F()) for the struct F that `function` stands for.
template <class Visit>
KINGPOST_BODY void with_function(Function function, const Visit& visit) {
  scalar::visit_among<0, scalar::function_count>(function, visit);
}

}  // namespace kingpost
