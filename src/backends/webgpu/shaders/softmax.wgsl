// Softmax in three passes over a row: its maximum, its sum, and the result.

// A driver may fuse the prologue's last product with this difference, which would then not be 0.
fn weight_of(x: vec4f, largest: f32) -> vec4f {
  return exp(select(x - largest, vec4f(), (x == vec4f(largest)) & is_finite(x)));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let row = row_of(grid, thread);

  var most = vec4f(LOWEST);
  for (var at = row.first; at < row.end; at += TURN) {
    most = select(most, max(most, elements(row, at)), in_row(at));
  }
  let largest = team_max(thread, vec4f(max(max(most.x, most.y), max(most.z, most.w)))).x;

  var sums: Cascade;
  for (var at = row.first; at < row.end; at += TURN) {
    accumulate(&sums, select(vec4f(), weight_of(elements(row, at), largest), in_row(at)));
  }
  let total = team_sum(thread, vec4f(sum_of(total_of(sums)))).x;

  for (var at = row.first; at < row.end; at += TURN) {
    store(row, at, weight_of(elements(row, at), largest) / total);
  }
}
