// An i64 tensor that is read.

@group(0) @binding(BINDING) var<storage, read_write> TENSOR_pairs: array<vec2u>;

fn TENSOR_get4(i: vec4u) -> Whole {
  let front = vec4u(TENSOR_pairs[i.x], TENSOR_pairs[i.y]);
  let back = vec4u(TENSOR_pairs[i.z], TENSOR_pairs[i.w]);
  return Whole(vec4u(front.xz, back.xz), vec4u(front.yw, back.yw));
}
