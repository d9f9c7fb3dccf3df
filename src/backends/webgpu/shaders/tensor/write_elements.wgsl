// Writing a tensor anywhere, by one of the other files' TENSOR_store.

fn TENSOR_put4(i: vec4u, values: HELD, live: vec4<bool>) {
  let bits = narrow_DTYPE(values);
  if live.x { TENSOR_store(i.x, bits.x); }
  if live.y { TENSOR_store(i.y, bits.y); }
  if live.z { TENSOR_store(i.z, bits.z); }
  if live.w { TENSOR_store(i.w, bits.w); }
}
