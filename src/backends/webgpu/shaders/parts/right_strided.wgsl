// A product's right operand, of any floating type and strides.

fn right(matrix: u32, columns: vec4u, k: vec4u) -> vec4f {
  return b_get4(b_matrix(vec4u(matrix)) + columns * B_LINE + k * B_DEPTH);
}

fn repaired(sums: vec4f, row: u32, columns: vec4u) -> vec4f { return sums; }
