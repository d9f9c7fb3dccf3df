// One team's row: LENGTH elements, INNER apart. Its members take four at a time, in turn. Each pass
// reads the row again, from the cache, and so computes the prologue again.

struct Row {
  start: u32,
  // Where this member begins, and where it ends: at once, for a team that has no row.
  first: u32,
  end: u32,
}

const TURN = 4 * TEAM;
const TERMS = LENGTH / TURN;

fn row_of(grid: Grid, thread: Thread) -> Row {
  let row = group_of(grid) * TEAMS + team_of(thread);
  return Row(row / INNER * LENGTH * INNER + row % INNER, 4 * member_of(thread), select(0u, LENGTH, row < ROWS));
}

fn places(row: Row, at: u32) -> vec4u { return row.start + (at + LANES) * INNER; }
fn in_row(at: u32) -> vec4<bool> { return at + LANES < vec4u(LENGTH); }
fn elements(row: Row, at: u32) -> vec4f { return prologue(places(row, at), vec4f()); }

fn store(row: Row, at: u32, values: vec4f) {
  y_put4(places(row, at), epilogue(places(row, at), values), in_row(at));
}
