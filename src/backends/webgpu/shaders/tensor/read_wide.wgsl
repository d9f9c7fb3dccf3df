// An i64 tensor that is read.

fn TENSOR_get4(i: vec4u) -> Whole {
  let front = vec4u(TENSOR_load(i.x), TENSOR_load(i.y));
  let back = vec4u(TENSOR_load(i.z), TENSOR_load(i.w));
  return Whole(vec4u(front.xz, back.xz), vec4u(front.yw, back.yw));
}
