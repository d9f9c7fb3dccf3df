// Unsigned 4-bit codes, times one scale for each GROUP of them.

fn visit(i: vec4u, live: vec4<bool>) {
  let codes = (codes_get4(i / 2).low >> (i % 2 * 4)) & vec4u(15);
  y_put4(i, vec4f(codes) * scales_get4(i / GROUP), live);
}
