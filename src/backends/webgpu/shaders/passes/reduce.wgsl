// A pass of generic::Reduce. Along rows, a thread takes four elements of its line at a time. Across
// them, it takes four lines.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let index = index_of(grid, thread);
  if index >= WORKERS { return; }
  var total = identity();
  if LINES_ARE_ROWS {
    for (var at = index % PARTS * 4; at < LENGTH; at += PARTS * 4) {
      let x = epilogue(index / PARTS * LENGTH + at + LANES, vec4f());
      total = SORT_select(at + LANES < vec4u(LENGTH), combined(total, x), total);
    }
    total = combined(total, SORT_rotated(SORT_rotated(total)));
    y_put4(vec4u(index), combined(total, SORT_rotated(total)), FIRST_LANE);
  } else {
    const fours = (LINES + 3) / 4;
    let lines = index % fours * 4 + LANES;
    for (var at = index / fours; at < LENGTH; at += PARTS) {
      total = combined(total, epilogue(at * LINES + lines, vec4f()));
    }
    y_put4(index / fours * LINES + lines, total, lines < vec4u(LINES));
  }
}

// Moves the second lane to the first, the third to the second, and so on.
fn real_rotated(x: vec4f) -> vec4f { return x.yzwx; }
fn whole_rotated(x: Whole) -> Whole { return Whole(x.low.yzwx, x.high.yzwx); }
