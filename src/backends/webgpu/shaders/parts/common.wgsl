// The element types. Sizes such as WORKGROUP_SIZE are constants that the host adds for each task.

const LANES = vec4u(0, 1, 2, 3);
const FIRST_LANE = vec4<bool>(true, false, false, false);
const LOWEST = -0x1.fffffep127f;
const INFINITY_BITS = vec4u(0x7f800000u);
const NAN_BITS = vec4u(0x7fc00000u);

// WGSL lets a compiler assume that there is no NaN, so tests for one look at the bits.
fn magnitude_bits(x: vec4f) -> vec4u { return bitcast<vec4u>(x) & vec4u(0x7fffffffu); }
fn is_nan(x: vec4f) -> vec4<bool> { return magnitude_bits(x) > INFINITY_BITS; }
fn is_finite(x: vec4f) -> vec4<bool> { return magnitude_bits(x) < INFINITY_BITS; }
fn from_bits(bits: vec4u) -> vec4f { return bitcast<vec4f>(bits); }
fn sum_of(x: vec4f) -> f32 { return (x.x + x.y) + (x.z + x.w); }

// 2^n for n up to 127. Less than -126 counts as -126.
fn power_of_two(n: vec4i) -> vec4f {
  return from_bits(vec4u(max(n, vec4i(-126)) + 127) << vec4u(23));
}

// Four neighbouring elements as they lie in memory, and as one in each lane.
alias Four32 = vec4u;
alias Four16 = vec2u;
alias Four8 = u32;
fn split32(four: Four32) -> vec4u { return four; }
fn split16(four: Four16) -> vec4u { return (four.xxyy >> vec4u(0, 16, 0, 16)) & vec4u(0xffff); }
fn split8(four: Four8) -> vec4u { return (vec4u(four) >> (8 * LANES)) & vec4u(0xff); }
fn join32(bits: vec4u) -> Four32 { return bits; }
fn join16(bits: vec4u) -> Four16 { return bits.xz | (bits.yw << vec2u(16)); }
fn join8(bits: vec4u) -> Four8 { return dot(bits, vec4u(1, 0x100, 0x10000, 0x1000000)); }

// Floats and bool are held in f32, and integers in 64 bits.
struct Whole {
  low: vec4u,
  high: vec4u,
}

fn widen_f32(bits: vec4u) -> vec4f { return from_bits(bits); }
fn widen_i32(bits: vec4u) -> Whole { return Whole(bits, vec4u() - (bits >> vec4u(31))); }
fn widen_i8(bits: vec4u) -> Whole { return widen_i32((bits ^ vec4u(0x80)) - 0x80); }
fn widen_u8(bits: vec4u) -> Whole { return Whole(bits, vec4u()); }
fn widen_bool(bits: vec4u) -> vec4f { return vec4f(bits != vec4u()); }
fn widen_bf16(bits: vec4u) -> vec4f { return from_bits(bits << vec4u(16)); }

// A driver may flush the subnormals of f16, so it is converted by its bits.
fn widen_f16(bits: vec4u) -> vec4f {
  let size = bits & vec4u(0x7fff);
  let normal = (size << vec4u(13)) + select(vec4u(0x38000000), vec4u(0x70000000), size >= vec4u(0x7c00));
  let subnormal = bitcast<vec4u>(vec4f(size) * 0x1p-24f);
  return from_bits(select(normal, subnormal, size < vec4u(0x400)) | ((bits ^ size) << vec4u(16)));
}

fn narrow_f32(x: vec4f) -> vec4u { return bitcast<vec4u>(x); }
fn narrow_i32(x: Whole) -> vec4u { return x.low; }
fn narrow_i8(x: Whole) -> vec4u { return narrow_u8(x); }
fn narrow_u8(x: Whole) -> vec4u { return x.low & vec4u(0xff); }
fn narrow_bool(x: vec4f) -> vec4u { return vec4u(x); }

// Drops the lowest bits, rounding to nearest even. WGSL's own conversions may truncate.
fn round_off(bits: vec4u, count: u32) -> vec4u {
  let odd = (bits >> vec4u(count)) & vec4u(1);
  return (bits + odd + ((1u << (count - 1)) - 1)) >> vec4u(count);
}

fn narrow_bf16(x: vec4f) -> vec4u {
  return select(round_off(bitcast<vec4u>(x), 16u), vec4u(0x7fc0), is_nan(x));
}

fn narrow_f16(x: vec4f) -> vec4u {
  const least_normal = vec4u(0x38800000);
  let size = magnitude_bits(x);
  let normal = min(round_off(size - 0x38000000, 13u), vec4u(0x7c00));
  let subnormal = vec4u(round(from_bits(min(size, least_normal)) * 0x1p24f));
  let sign = (bitcast<vec4u>(x) >> vec4u(16)) & vec4u(0x8000);
  return sign | select(select(normal, subnormal, size < least_normal), vec4u(0x7e00), is_nan(x));
}
