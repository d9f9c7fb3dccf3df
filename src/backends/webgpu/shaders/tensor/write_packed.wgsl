// A tensor of small elements that is written anywhere. Another thread may own the rest of a word,
// so TENSOR_save flips bits atomically.

fn TENSOR_store(i: u32, bits: u32) {
  const in_word = 32u / BITS;
  let shift = i % in_word * BITS;
  let old = (TENSOR_load(i / in_word) >> shift) & ((1u << BITS) - 1);
  TENSOR_save(i / in_word, (old ^ bits) << shift);
}
