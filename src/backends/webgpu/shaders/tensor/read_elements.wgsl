// A tensor that is read anywhere. The files of this folder are added once for each tensor, with
// TENSOR, DTYPE, BITS and HELD filled in. The host defines TENSOR_load and TENSOR_save, which find a
// unit of its memory among its bindings. A load beyond the end is harmless.

fn TENSOR_bits(i: u32) -> u32 {
  const in_word = 32u / BITS;
  return (TENSOR_load(i / in_word) >> (i % in_word * BITS)) & (0xffffffffu >> (32u - BITS));
}

fn TENSOR_get4(i: vec4u) -> HELD {
  return widen_DTYPE(vec4u(TENSOR_bits(i.x), TENSOR_bits(i.y), TENSOR_bits(i.z), TENSOR_bits(i.w)));
}
