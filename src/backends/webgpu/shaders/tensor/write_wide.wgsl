// An i64 tensor that is written.

fn TENSOR_put4(i: vec4u, values: Whole, live: vec4<bool>) {
  for (var lane = 0u; lane < 4; lane++) {  // unroll
    if live[lane] { TENSOR_save(i[lane], vec2u(values.low[lane], values.high[lane])); }
  }
}
