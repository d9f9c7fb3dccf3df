// What ops/scalar/body.h asks of a real type, by the methods of the CPU's simd/math.h.
//
// WGSL's own functions may be far less exact than that asks. A driver may also assume that nothing
// is NaN or infinite, and may simplify away a sum that recovers a rounding error. So special values
// are told by their bits, and nothing here depends on such a sum.

alias Truth = vec4<bool>;

const SIGN_BIT = vec4u(0x80000000u);

fn real_of_bits(bits: u32) -> vec4f { return from_bits(vec4u(bits)); }
fn sign_bits(x: vec4f) -> vec4u { return bitcast<vec4u>(x) & SIGN_BIT; }
fn is_zero(x: vec4f) -> Truth { return magnitude_bits(x) == vec4u(); }
fn are_ordered(a: vec4f, b: vec4f) -> Truth { return max(magnitude_bits(a), magnitude_bits(b)) <= INFINITY_BITS; }

fn real_add(a: vec4f, b: vec4f) -> vec4f { return a + b; }
fn real_sub(a: vec4f, b: vec4f) -> vec4f { return a - b; }
fn real_mul(a: vec4f, b: vec4f) -> vec4f { return a * b; }
// WGSL's division need not be right for a divisor above 2^126, so that is first quartered.
fn real_div(a: vec4f, b: vec4f) -> vec4f {
  let is_huge = is_finite(b) & (magnitude_bits(b) > vec4u(0x7e800000u));
  let quotient = a / from_bits(bitcast<vec4u>(b) - select(vec4u(), vec4u(0x01000000u), is_huge));
  return select(quotient, quotient * 0.25, is_huge);
}
fn real_negative(x: vec4f) -> vec4f { return from_bits(bitcast<vec4u>(x) ^ SIGN_BIT); }
fn real_equal(a: vec4f, b: vec4f) -> Truth { return (a == b) & are_ordered(a, b); }
fn real_less(a: vec4f, b: vec4f) -> Truth { return (a < b) & are_ordered(a, b); }
fn real_less_equal(a: vec4f, b: vec4f) -> Truth { return (a <= b) & are_ordered(a, b); }
fn real_select(truth: Truth, a: vec4f, b: vec4f) -> vec4f { return select(b, a, truth); }
fn real_greater_of(a: vec4f, b: vec4f) -> vec4f { return select(b, a, real_less(b, a)); }
fn real_lesser_of(a: vec4f, b: vec4f) -> vec4f { return select(b, a, real_less(a, b)); }
fn real_abs(x: vec4f) -> vec4f { return from_bits(magnitude_bits(x)); }
fn real_copysign(size: vec4f, sign: vec4f) -> vec4f { return from_bits(magnitude_bits(size) | sign_bits(sign)); }
fn real_floor(x: vec4f) -> vec4f { return select(x, floor(x), is_finite(x)); }
fn real_nearest(x: vec4f) -> vec4f { return select(x, round(x), is_finite(x)); }

// For a function that keeps infinity and NaN, and has no value below 0.
fn of_positive(x: vec4f, usual: vec4f, of_zero: vec4f) -> vec4f {
  let positive = select(x, usual, is_finite(x));
  return select(select(from_bits(NAN_BITS), positive, sign_bits(x) == vec4u()), of_zero, is_zero(x));
}

fn real_sqrt(x: vec4f) -> vec4f { return of_positive(x, sqrt(x), x); }

// x 2^n, for x from 1/2 to 2, and n from -252 to 252. It works on bits, unless that is subnormal.
fn times_power_of_two(x: vec4f, n: vec4i) -> vec4f {
  let exponent = bitcast<vec4i>(magnitude_bits(x) >> vec4u(23)) + n;
  let lifted = from_bits(bitcast<vec4u>(x) + (bitcast<vec4u>(max(n, vec4i(-180)) + 64) << vec4u(23)));
  let normal = select(bitcast<vec4u>(x) + (bitcast<vec4u>(n) << vec4u(23)), INFINITY_BITS, exponent >= vec4i(255));
  return select(from_bits(normal), lifted * 0x1p-64f, exponent <= vec4i());
}

// e^r - 1, for |r| up to (ln 2) / 2.
fn small_expm1(r: vec4f) -> vec4f {
  return r + r * r * (0.499999981 + r * (0.166665432 + r * (0.0416672018 + r * (0.00836658053 + r * 0.00138825103))));
}

// x is n ln 2 + r, and `grown` is e^r - 1.
struct Exponential {
  n: vec4i,
  grown: vec4f,
}

fn exponential_of(given: vec4f) -> Exponential {
  let x = real_copysign(from_bits(min(magnitude_bits(given), bitcast<vec4u>(vec4f(120)))), given);
  let n = round(x * 1.44269504);
  // ln 2 is split so that n times its first part is exact.
  return Exponential(vec4i(n), small_expm1((x - n * 0.693359375) + n * 2.12194440e-4));
}

fn real_exp(x: vec4f) -> vec4f {
  let parts = exponential_of(x);
  return select(times_power_of_two(parts.grown + 1, parts.n), x, is_nan(x));
}

fn real_exp_nonpositive(x: vec4f) -> vec4f {
  let parts = exponential_of(x);
  let power = from_bits(vec4u(max(parts.n + 127, vec4i())) << vec4u(23));
  return select((parts.grown + 1) * power, x, is_nan(x));
}

fn real_expm1(x: vec4f) -> vec4f {
  let parts = exponential_of(x);
  let power = power_of_two(min(parts.n, vec4i(30)));
  let near = select(parts.grown * power + (power - 1), parts.grown, parts.n == vec4i());
  return select(select(near, times_power_of_two(parts.grown + 1, parts.n), parts.n > vec4i(30)), x, is_nan(x));
}

// A finite |x| above 0 is `digits` times 2^(exponent - 23), where the digits have 24 bits.
struct Digits {
  exponent: vec4i,
  digits: vec4u,
}

fn digits_of(x: vec4f) -> Digits {
  let size = magnitude_bits(x);
  let shift = max(countLeadingZeros(size), vec4u(8)) - 8;
  let bits = size << shift;
  return Digits(vec4i(bits >> vec4u(23)) - vec4i(shift) - 127, (bits & vec4u(0x7fffff)) | vec4u(0x800000));
}

// log(1 + f), for 1 + f between the roots of 1/2 and 2. It is 2 atanh(s) with s = f / (2 + f).
fn small_log1p(f: vec4f) -> vec4f {
  let s = f / (f + 2);
  let z = s * s;
  return f - s * (f - z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9)))));
}

// log x is `exponent` ln 2 + `rest`.
struct Logarithm {
  exponent: vec4f,
  rest: vec4f,
}

fn logarithm_of(x: vec4f) -> Logarithm {
  let parts = digits_of(x);
  let is_high = parts.digits > vec4u(0xb504f3);
  let f = vec4f(vec4i(parts.digits << vec4u(!is_high)) - 0x1000000) * 0x1p-24f;
  return Logarithm(vec4f(parts.exponent + vec4i(is_high)), small_log1p(f));
}

fn real_log(x: vec4f) -> vec4f {
  let parts = logarithm_of(x);
  let usual = parts.exponent * 0.693359375 + (parts.rest - parts.exponent * 2.12194440e-4);
  return of_positive(x, usual, from_bits(INFINITY_BITS | SIGN_BIT));
}

fn real_log2(x: vec4f) -> vec4f {
  let parts = logarithm_of(x);
  return of_positive(x, parts.rest * 1.44269504 + parts.exponent, from_bits(INFINITY_BITS | SIGN_BIT));
}

fn real_log1p(x: vec4f) -> vec4f {
  return select(real_log(x + 1), small_log1p(x), real_less(vec4f(-0.3), x) & real_less(x, vec4f(0.42)));
}

// Half of y's digits times x's exponent is exact. The error is 2 ulp, and one more for each 2 in |y|.
fn real_positive_power(x: vec4f, y: vec4f) -> vec4f {
  let parts = logarithm_of(x);
  let high = from_bits(bitcast<vec4u>(y) & vec4u(0xfffff000u));
  let rough = y * real_log2(x);
  let n = round(rough);
  let rest = ((high * parts.exponent - n) + (y - high) * parts.exponent) * 0.693147181 + y * parts.rest;
  let extreme = select(from_bits(INFINITY_BITS), vec4f(), sign_bits(rough) != vec4u());
  let is_usual = magnitude_bits(rough) < bitcast<vec4u>(vec4f(200));
  return select(select(extreme, rough, is_nan(rough)), times_power_of_two(small_expm1(rest) + 1, vec4i(n)), is_usual);
}

// Long division of the digits, eight bits at a time, which is exact.
fn real_fmod(a: vec4f, b: vec4f) -> vec4f {
  let top = digits_of(a);
  let bottom = digits_of(b);
  let is_valid = is_finite(a) & !is_nan(b) & !is_zero(b);
  var left = vec4u(select(vec4i(), max(top.exponent - bottom.exponent, vec4i()), is_valid));
  var rest = top.digits % bottom.digits;
  while any(left > vec4u()) {
    let shift = min(left, vec4u(8));
    rest = (rest << shift) % bottom.digits;
    left -= shift;
  }
  let parts = digits_of(vec4f(rest));
  let size = times_power_of_two(vec4f(parts.digits) * 0x1p-23f, parts.exponent + bottom.exponent - 23);
  let usual = real_copysign(select(size, vec4f(), rest == vec4u()), a);
  return select(from_bits(NAN_BITS), select(usual, a, magnitude_bits(a) < magnitude_bits(b)), is_valid);
}

// 32 bits of 2/π, from bit `at` on, where its first is bit 32.
fn two_over_pi(at: vec4u) -> vec4u {
  let words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  let i = at / 32;
  let first = vec4u(words[i.x], words[i.y], words[i.z], words[i.w]);
  let second = vec4u(words[i.x + 1], words[i.y + 1], words[i.z + 1], words[i.w + 1]);
  return (first << (at % 32)) | ((second >> vec4u(1)) >> (31 - at % 32));
}

// The sine of |x| plus so many quarter turns. The angle is found in integers, as 62 bits of a quarter
// turn, from those bits of 2/π that do not give whole turns.
fn turned_sine(x: vec4f, quarters: u32) -> vec4f {
  let size = magnitude_bits(x);
  let digits = (size & vec4u(0x7fffff)) | vec4u(0x800000);
  let at = max(size >> vec4u(23), vec4u(120)) - 120;
  let ends = Whole(wide_product(digits, two_over_pi(at + 64)).high, digits * two_over_pi(at));
  let angle = whole_add(wide_product(digits, two_over_pi(at + 32)), ends);
  let beyond = Whole(angle.low << vec4u(2), (angle.high << vec4u(2)) | (angle.low >> vec4u(30)));
  let is_small = size < bitcast<vec4u>(vec4f(0.75));
  let quarter = select((angle.high + 0x20000000) >> vec4u(30), vec4u(), is_small) + quarters;
  let r = select(real_of_whole(beyond) * 0x1.921fb6p-64f, from_bits(size), is_small);

  let z = r * r;
  let sine = r + r * z * (-1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * (1.0 / 362880))));
  let cosine = 1 + z * (-0.5 + z * (1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 + z * (-1.0 / 3628800)))));
  let bits = bitcast<vec4u>(select(sine, cosine, quarter % 2 == vec4u(1))) ^ ((quarter / 2) << vec4u(31));
  return from_bits(select(NAN_BITS, bits, is_finite(x)));
}

fn real_sin(x: vec4f) -> vec4f { return from_bits(bitcast<vec4u>(turned_sine(x, 0u)) ^ sign_bits(x)); }
fn real_cos(x: vec4f) -> vec4f { return turned_sine(x, 1u); }
