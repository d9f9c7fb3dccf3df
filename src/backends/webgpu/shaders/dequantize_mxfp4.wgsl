// MXFP4 to floats. A thread's four elements lie in one block.

fn visit(i: vec4u, live: vec4<bool>) {
  y_put4(i, decode_mxfp4(i, codes_get4(i / 2).low, vec4u(scales_bits(i.x / 32))), live);
}
