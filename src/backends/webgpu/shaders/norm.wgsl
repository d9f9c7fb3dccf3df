// RMS norm, and layer norm if CENTRED, by the method of the CPU's simd/norm.cpp. One pass sums the
// deviations from a centre and their squares. It is repeated with a better centre or unit while any
// row of the workgroup wants one.

const MOST_PASSES = 5u;
const LEAST_NORMAL = 0x1p-126f;

var<workgroup> passes_wanted: u32;

// The mean deviation, and the mean of the squares.
fn moments(thread: Thread, row: Row, centre: f32, unit: f32) -> vec2f {
  var sums: Cascade;
  var squares: Cascade;
  for (var at = row.first; at < row.end; at += TURN) {
    let x = select(vec4f(), elements(row, at) * unit - centre, in_row(at));
    if CENTRED { accumulate(&sums, x); }
    accumulate(&squares, x * x);
  }
  return team_sum(thread, vec4f(sum_of(total_of(sums)), sum_of(total_of(squares)), 0, 0)).xy / f32(LENGTH);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let row = row_of(grid, thread);
  // wgpu-native does not clear workgroup memory.
  if thread.local == 0 { passes_wanted = 0u; }
  workgroupBarrier();

  var unit = 1.0;
  var centre = 0.0;
  var rest = 0.0;
  var spread = 0.0;
  for (var done = 1u; ; done++) {
    let means = moments(thread, row, centre, unit);
    rest = means.x;
    let variance = means.y - rest * rest;
    spread = variance + EPS * unit * unit;
    if done == MOST_PASSES { break; }

    let overflows = !is_finite(vec4f(spread)).x;
    let underflows = spread < 0x1p-100f && abs(centre + rest) < 0x1p-20f;
    var again = true;
    if unit == 1 && (overflows || underflows) {
      unit = select(0x1p90f, 0x1p-90f, overflows);
      centre = 0;
    } else if CENTRED && 2 * rest * rest > variance && centre + rest != centre {
      centre += rest;
    } else {
      again = false;
    }
    if again && row.end != 0 { passes_wanted = done + 1; }
    if workgroupUniformLoad(&passes_wanted) <= done { break; }
  }

  // EPS may have underflowed, but it still makes zeros of a constant row.
  let factor = 1 / sqrt(select(spread, LEAST_NORMAL, EPS > 0 && spread < LEAST_NORMAL));
  for (var at = row.first; at < row.end; at += TURN) {
    let normal = (elements(row, at) * unit - centre - rest) * factor;
    store(row, at, normal * weight_get4(at + LANES) + bias_get4(at + LANES));
  }
}
