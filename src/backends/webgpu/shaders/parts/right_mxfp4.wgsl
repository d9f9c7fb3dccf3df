// A product's right operand in MXFP4, which is widened as it is read.

fn right(matrix: u32, columns: vec4u, k: vec4u) -> vec4f {
  let i = columns * DEPTH + k;
  return decode_mxfp4(i, b_get4(i / 2).low, b_scales_get4(i / 32).low);
}

// The largest elements are beyond f32, though their products need not be. So sums that are not
// finite are taken again, with those elements at a quarter of their size.
fn repaired(sums: vec4f, row: u32, columns: vec4u) -> vec4f {
  if all(is_finite(sums) | (columns >= vec4u(COLUMNS))) { return sums; }
  var again = vec4f();
  for (var first = 0u; first < DEPTH; first += 4) {
    let a = a_get4(row * DEPTH + first + LANES);
    let scales = b_scales_get4((columns * DEPTH + first) / 32).low;
    let large = (scales >= vec4u(253)) & (scales < vec4u(255));
    for (var k = 0u; k < 4; k++) {
      let i = columns * DEPTH + first + k;
      let b = decode_mxfp4(i, b_get4(i / 2).low, select(scales, scales - 2, large));
      again += a[k] * b * select(vec4f(1), vec4f(4), large);
    }
  }
  return select(again, sums, is_finite(sums));
}
