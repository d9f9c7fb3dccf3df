// A tensor of 32-bit elements that is written anywhere.

fn TENSOR_store(i: u32, bits: u32) { TENSOR_save(i, bits); }
