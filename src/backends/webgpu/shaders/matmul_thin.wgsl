// A product with very few rows or columns, whose pace is set by reading the other operand once.
// A team of threads shares the depth of one output.

const TERMS = DEPTH / (4 * TEAM);

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let i = group_of(grid) * TEAMS + team_of(thread);
  let live = i < MATRICES * ROWS * COLUMNS;
  let matrix = i / (ROWS * COLUMNS);
  let a_row = a_matrix(vec4u(matrix)) + i / COLUMNS % ROWS * A_LINE;

  var sums: Cascade;
  for (var first = 4 * member_of(thread); first < select(0u, DEPTH, live); first += 4 * TEAM) {
    let k = first + LANES;
    let products = a_get4(a_row + k * A_DEPTH) * right(matrix, vec4u(i % COLUMNS), k);
    accumulate(&sums, select(vec4f(), products, k < vec4u(DEPTH)));
  }
  let total = team_sum(thread, vec4f(sum_of(total_of(sums))));
  if live && member_of(thread) == 0 {
    let sum = repaired(total.xxxx, i / COLUMNS % ROWS, vec4u(i % COLUMNS));
    y_put4(vec4u(i), epilogue(vec4u(i), sum), LANES == vec4u());
  }
}
