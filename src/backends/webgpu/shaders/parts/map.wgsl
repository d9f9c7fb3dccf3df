// A kernel in which each thread calls `visit` for four neighbouring elements out of COUNT.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let i = 4 * index_of(grid, thread) + LANES;
  if i.x < COUNT { visit(i, i < vec4u(COUNT)); }
}
