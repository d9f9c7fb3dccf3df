// Floats to MXFP4, a block for each thread. It works on bits, so subnormal inputs count even on a
// device that flushes them.

fn encode(x: vec4f, scale: u32) -> vec4u {
  let size = magnitude_bits(x);
  let exponent = size >> vec4u(23);
  let mantissa = (size & vec4u(0x7fffff)) | select(vec4u(0x800000), vec4u(), exponent == vec4u());
  let v = vec4f(mantissa) * power_of_two(vec4i(max(exponent, vec4u(1))) - 23 - i32(scale));
  // A tie goes to the even code.
  let code = vec4u(v > vec4f(0.25)) + vec4u(v >= vec4f(0.75)) + vec4u(v > vec4f(1.25)) +
             vec4u(v >= vec4f(1.75)) + vec4u(v > vec4f(2.5)) + vec4u(v >= vec4f(3.5)) + vec4u(v > vec4f(5));
  return select(code | ((bitcast<vec4u>(x) >> vec4u(31)) * 8), vec4u(), scale == NAN_SCALE.x);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let block = index_of(grid, thread);
  if block >= BLOCKS { return; }

  var sizes = vec4u();
  for (var at = 0u; at < 32; at += 4) {
    sizes = max(sizes, magnitude_bits(x_at(32 * block + at + LANES)));
  }
  let exponent = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)) >> 23;
  let scale = select(max(exponent, 2u) - 2, NAN_SCALE.x, exponent == 255);
  scales_put4(vec4u(block), widen_u8(vec4u(scale)), FIRST_LANE);

  for (var at = 0u; at < 32; at += 8) {
    let low = encode(x_at(32 * block + at + LANES), scale);
    let high = encode(x_at(32 * block + at + 4 + LANES), scale);
    let bytes = vec4u(low.xz, high.xz) + 16 * vec4u(low.yw, high.yw);
    codes_put4(16 * block + at / 2 + LANES, widen_u8(bytes), vec4<bool>(true));
  }
}
