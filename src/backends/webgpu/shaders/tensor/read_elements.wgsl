// A tensor that is read anywhere. The files of this folder are added once for each tensor, with
// TENSOR, DTYPE, BITS, HELD and BINDING filled in. An index beyond the end is harmless.

@group(0) @binding(BINDING) var<storage, read_write> TENSOR_words: array<u32>;

fn TENSOR_word(i: u32) -> u32 { return TENSOR_words[i]; }

fn TENSOR_bits(i: u32) -> u32 {
  const in_word = 32u / BITS;
  return (TENSOR_words[i / in_word] >> (i % in_word * BITS)) & (0xffffffffu >> (32u - BITS));
}

fn TENSOR_get4(i: vec4u) -> HELD {
  return widen_DTYPE(vec4u(TENSOR_bits(i.x), TENSOR_bits(i.y), TENSOR_bits(i.z), TENSOR_bits(i.w)));
}
