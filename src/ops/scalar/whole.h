// A 64-bit integer as the type in which the scalar functions' integer bodies are written, for the
// back ends that have one.
#pragma once

#include "ops/scalar/body.h"

namespace kingpost::scalar {

struct Whole {
  KINGPOST_BODY Whole(std::int64_t given) : value(given) {}

  /// Unsigned arithmetic wraps.
  KINGPOST_BODY std::uint64_t bits() const { return static_cast<std::uint64_t>(value); }
  static KINGPOST_BODY Whole of(std::uint64_t bits) { return static_cast<std::int64_t>(bits); }

  struct Truth {
    bool holds;

    friend KINGPOST_BODY Truth operator&(Truth a, Truth b) { return {a.holds && b.holds}; }
    friend KINGPOST_BODY Truth operator|(Truth a, Truth b) { return {a.holds || b.holds}; }
  };

  friend KINGPOST_BODY Whole operator+(Whole a, Whole b) { return of(a.bits() + b.bits()); }
  friend KINGPOST_BODY Whole operator-(Whole a, Whole b) { return of(a.bits() - b.bits()); }
  friend KINGPOST_BODY Whole operator*(Whole a, Whole b) { return of(a.bits() * b.bits()); }
  friend KINGPOST_BODY Whole operator&(Whole a, Whole b) { return of(a.bits() & b.bits()); }
  friend KINGPOST_BODY Whole operator|(Whole a, Whole b) { return of(a.bits() | b.bits()); }
  friend KINGPOST_BODY Whole operator^(Whole a, Whole b) { return of(a.bits() ^ b.bits()); }
  friend KINGPOST_BODY Truth operator==(Whole a, Whole b) { return {a.value == b.value}; }
  friend KINGPOST_BODY Truth operator!=(Whole a, Whole b) { return {a.value != b.value}; }
  friend KINGPOST_BODY Truth operator<(Whole a, Whole b) { return {a.value < b.value}; }
  friend KINGPOST_BODY Truth operator>(Whole a, Whole b) { return {a.value > b.value}; }
  friend KINGPOST_BODY Truth operator<=(Whole a, Whole b) { return {a.value <= b.value}; }

  friend KINGPOST_BODY Whole select(Truth truth, Whole a, Whole b) { return truth.holds ? a : b; }

  friend KINGPOST_BODY Whole quotient(Whole a, Whole b) {
    if (b.value == 0 || b.value == -1) return a * b;  // The least integer over -1 would trap.
    return a.value / b.value;
  }

  friend KINGPOST_BODY Whole whole_power(Whole base, Whole exponent) {
    Whole result = 1;
    for (std::uint64_t left = exponent.bits(); left != 0; left /= 2, base = base * base) {
      if (left % 2 != 0) result = result * base;
    }
    return result;
  }

  std::int64_t value;
};

}  // namespace kingpost::scalar
