// Writes x into a state, from a position on. Each RUN elements of x go into STATE_RUN of the state,
// and a position is INNER elements. If x does not fit, or an earlier step met a bad index, the state
// stays as it was.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let position = position_bits(0u);
  let i = 4 * index_of(grid, thread) + LANES;
  if position > LAST_POSITION {
    report_faults(widen_i32(vec4u(position)), i == vec4u());
  } else if i.x < COUNT && !run_is_spoilt() {
    state_put4(i / RUN * STATE_RUN + position * INNER + i % RUN, x_at(i), i < vec4u(COUNT));
  }
}
