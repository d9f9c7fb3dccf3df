// An i64 tensor that is written.

@group(0) @binding(BINDING) var<storage, read_write> TENSOR_pairs: array<vec2u>;

fn TENSOR_put4(i: vec4u, values: Whole, live: vec4<bool>) {
  for (var lane = 0u; lane < 4; lane++) {  // unroll
    if live[lane] { TENSOR_pairs[i[lane]] = vec2u(values.low[lane], values.high[lane]); }
  }
}
