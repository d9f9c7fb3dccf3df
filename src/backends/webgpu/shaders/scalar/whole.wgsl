// What ops/scalar/body.h asks of an integer type, and the conversions to and from reals.

fn whole_of_bits(low: u32, high: u32) -> Whole { return Whole(vec4u(low), vec4u(high)); }
fn is_negative(x: Whole) -> Truth { return x.high >= SIGN_BIT; }

fn whole_add(a: Whole, b: Whole) -> Whole {
  let low = a.low + b.low;
  return Whole(low, a.high + b.high + vec4u(low < a.low));
}

fn whole_sub(a: Whole, b: Whole) -> Whole {
  return Whole(a.low - b.low, a.high - b.high - vec4u(a.low < b.low));
}

fn wide_product(a: vec4u, b: vec4u) -> Whole {
  const half = vec4u(16);
  const mask = vec4u(0xffff);
  let inner = (a >> half) * (b & mask) + (((a & mask) * (b & mask)) >> half);
  let outer = (a & mask) * (b >> half) + (inner & mask);
  return Whole(a * b, (a >> half) * (b >> half) + (inner >> half) + (outer >> half));
}

fn whole_mul(a: Whole, b: Whole) -> Whole {
  let first = wide_product(a.low, b.low);
  return Whole(first.low, first.high + a.low * b.high + a.high * b.low);
}

fn whole_and(a: Whole, b: Whole) -> Whole { return Whole(a.low & b.low, a.high & b.high); }
fn whole_or(a: Whole, b: Whole) -> Whole { return Whole(a.low | b.low, a.high | b.high); }
fn whole_xor(a: Whole, b: Whole) -> Whole { return Whole(a.low ^ b.low, a.high ^ b.high); }

fn unsigned_less(a: Whole, b: Whole) -> Truth { return select(a.high < b.high, a.low < b.low, a.high == b.high); }
fn whole_equal(a: Whole, b: Whole) -> Truth { return (a.low == b.low) & (a.high == b.high); }
fn whole_less(a: Whole, b: Whole) -> Truth { return unsigned_less(a, b) != (is_negative(a) != is_negative(b)); }
fn whole_less_equal(a: Whole, b: Whole) -> Truth { return !whole_less(b, a); }

fn whole_select(truth: Truth, a: Whole, b: Whole) -> Whole {
  return Whole(select(b.low, a.low, truth), select(b.high, a.high, truth));
}

fn negated_if(truth: Truth, x: Whole) -> Whole { return whole_select(truth, whole_sub(Whole(), x), x); }

// Long division, a bit at a time, unless all the sizes have 32 bits.
fn whole_quotient(a: Whole, b: Whole) -> Whole {
  var top = negated_if(is_negative(a), a);
  let bottom = negated_if(is_negative(b), b);
  if all((top.high | bottom.high) == vec4u()) {
    top.low /= max(bottom.low, vec4u(1));
  } else {
    var rest: Whole;
    for (var bit = 0u; bit < 64; bit++) {
      rest = whole_add(rest, rest);
      rest.low |= top.high >> vec4u(31);
      let fits = !unsigned_less(rest, bottom);
      rest = whole_select(fits, whole_sub(rest, bottom), rest);
      top = whole_add(top, top);
      top.low |= vec4u(fits);
    }
  }
  return whole_select(whole_equal(b, Whole()), b, negated_if(is_negative(a) != is_negative(b), top));
}

fn whole_power(a: Whole, b: Whole) -> Whole {
  var result = whole_of_bits(1u, 0u);
  var base = a;
  var left = b;
  while any((left.low | left.high) != vec4u()) {
    result = whole_select(left.low % 2 == vec4u(1), whole_mul(result, base), result);
    base = whole_mul(base, base);
    left = Whole((left.low >> vec4u(1)) | (left.high << vec4u(31)), left.high >> vec4u(1));
  }
  return result;
}

// The leading 32 bits are converted, with the last of them set if any below is.
fn real_of_whole(x: Whole) -> vec4f {
  let size = negated_if(is_negative(x), x);
  let zeros = min(countLeadingZeros(size.high), vec4u(31));
  let leading = (size.high << zeros) | ((size.low >> vec4u(1)) >> (31 - zeros)) | vec4u((size.low << zeros) != vec4u());
  let real = select(vec4f(leading) * power_of_two(32 - vec4i(zeros)), vec4f(size.low), size.high == vec4u());
  return from_bits(bitcast<vec4u>(real) | (x.high & SIGN_BIT));
}

// Towards zero, as far as the ends of i64. NaN gives 0.
fn whole_of_real(x: vec4f) -> Whole {
  let exponent = magnitude_bits(x) >> vec4u(23);
  let digits = (bitcast<vec4u>(x) << vec4u(8)) | SIGN_BIT;
  // The size is the digits, as the high word, shifted down by this.
  let down = 190 - min(exponent, vec4u(190));
  let large = Whole((digits << vec4u(1)) << (31 - down % 32), digits >> (down % 32));
  let size = whole_select(down < vec4u(32), large, Whole(large.high, vec4u()));
  let is_below = sign_bits(x) != vec4u();
  let end = whole_add(whole_of_bits(0xffffffffu, 0x7fffffffu), Whole(vec4u(is_below), vec4u()));
  let usual = whole_select(down == vec4u(), end, negated_if(is_below, size));
  return whole_select((down >= vec4u(64)) | is_nan(x), Whole(), usual);
}

// The place in a line that an index names, if it is within the line.
fn wrapped_index(index: Whole, length: u32) -> Whole {
  return whole_select(is_negative(index), whole_add(index, whole_of_bits(length, 0u)), index);
}
