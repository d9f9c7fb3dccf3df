// A product in tiles. A workgroup of DOWN by ACROSS threads copies STEP columns of its rows of A
// and STEP rows of its columns of B into workgroup memory, widened to f32. Each thread keeps
// 4 * ROW_FOURS by 4 * COLUMN_FOURS sums in registers, and applies the epilogue to them.

// A long depth is summed in spans, which keeps the error small.
const SPAN = 1024 / STEP * STEP;
const DOWN = WORKGROUP_SIZE / ACROSS;
const LEFT_FOURS = DOWN * ROW_FOURS;
const RIGHT_FOURS = ACROSS * COLUMN_FOURS;

// By depth. One spare in each line puts the lines' starts in different banks.
var<workgroup> left_tile: array<array<vec4f, LEFT_FOURS + 1>, STEP>;
var<workgroup> right_tile: array<array<vec4f, RIGHT_FOURS + 1>, STEP>;

// The depth and the four that a thread copies, such that neighbours read neighbouring memory.
fn staged_place(i: u32, fours: u32, along_depth: bool) -> vec2u {
  return select(vec2u(i / fours, i % fours), vec2u(i % STEP, i / STEP), along_depth);
}

fn stage(thread: Thread, matrix: u32, row: u32, column: u32, first_k: u32) {
  workgroupBarrier();
  for (var i = thread.local; i < STEP * LEFT_FOURS; i += WORKGROUP_SIZE) {
    let at = staged_place(i, LEFT_FOURS, A_DEPTH == 1);
    let rows = row + 4 * at.y + LANES;
    left_tile[at.x][at.y] = a_get4(a_matrix(vec4u(matrix)) + rows * A_LINE + (first_k + at.x) * A_DEPTH);
  }
  for (var i = thread.local; i < STEP * RIGHT_FOURS; i += WORKGROUP_SIZE) {
    let at = staged_place(i, RIGHT_FOURS, B_DEPTH == 1);
    right_tile[at.x][at.y] = right(matrix, column + 4 * at.y + LANES, vec4u(first_k + at.x));
  }
  workgroupBarrier();
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let matrix = group_of(grid) / (ROW_TILES * COLUMN_TILES);
  let first_row = group_of(grid) / COLUMN_TILES % ROW_TILES * 4 * LEFT_FOURS;
  let first_column = group_of(grid) % COLUMN_TILES * 4 * RIGHT_FOURS;
  let down = thread.local / ACROSS;
  let across = thread.local % ACROSS;

  var sums: array<array<vec4f, COLUMN_FOURS>, 4 * ROW_FOURS>;
  var settled: array<array<vec4f, COLUMN_FOURS>, 4 * ROW_FOURS>;
  for (var first_k = 0u; first_k < DEPTH; first_k += STEP) {
    if DEPTH > 4 * SPAN && first_k % SPAN == 0 {
      for (var r = 0u; r < 4 * ROW_FOURS; r++) {  // unroll
        for (var c = 0u; c < COLUMN_FOURS; c++) {  // unroll
          settled[r][c] += sums[r][c];
          sums[r][c] = vec4f();
        }
      }
    }
    stage(thread, matrix, first_row, first_column, first_k);
    for (var k = 0u; k < min(STEP, DEPTH - first_k); k++) {
      var b: array<vec4f, COLUMN_FOURS>;
      for (var c = 0u; c < COLUMN_FOURS; c++) {  // unroll
        b[c] = right_tile[k][c * ACROSS + across];
      }
      for (var r = 0u; r < ROW_FOURS; r++) {  // unroll
        let a = left_tile[k][down * ROW_FOURS + r];
        for (var lane = 0u; lane < 4; lane++) {  // unroll
          for (var c = 0u; c < COLUMN_FOURS; c++) {  // unroll
            sums[4 * r + lane][c] += a[lane] * b[c];
          }
        }
      }
    }
  }

  // A copy, because an array that is indexed by a variable leaves the registers.
  var results = sums;
  for (var r = 0u; r < 4 * ROW_FOURS; r++) {
    for (var c = 0u; c < COLUMN_FOURS; c++) {
      let row = first_row + 4 * down * ROW_FOURS + r;
      let columns = first_column + 4 * (c * ACROSS + across) + LANES;
      let i = (matrix * ROWS + row) * COLUMNS + columns;
      if DEPTH > 4 * SPAN { results[r][c] += settled[r][c]; }
      if row < ROWS { y_put4(i, epilogue(i, repaired(results[r][c], row, columns)), columns < vec4u(COLUMNS)); }
    }
  }
}
