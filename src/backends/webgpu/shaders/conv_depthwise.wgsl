// Convolution with so few channels in a group that there is nothing to share between them. A
// thread computes four neighbouring outputs of a row, one in each lane, and stores them at once.
// They share their taps in depth and height, and each has its own along the row.

const ROW_FOURS = (OUT.z + 3) / 4;
const MOST_TAPS = (TAPS + TAP_STEP - 1) / TAP_STEP;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  const fours = vec3u(OUT.x, OUT.y, ROW_FOURS);
  let start = unflatten(index_of(grid, thread), fours) * vec3u(1, 1, 4);
  let plane = index_of(grid, thread) / volume(fours);
  let channel = plane % (GROUPS * OUT_CHANNELS);
  let image = plane / (GROUPS * OUT_CHANNELS);
  let group = channel / OUT_CHANNELS;
  if image >= BATCH { return; }

  let taps = taps_of(start);
  var count: vec4u;
  var first: vec4u;
  var input: vec4u;
  for (var lane = 0u; lane < 4; lane++) {  // unroll
    let own = taps_of(start + vec3u(0, 0, lane));
    count[lane] = own.count.z;
    first[lane] = own.first.z;
    input[lane] = own.input.z;
  }

  var sums = vec4f();
  for (var k = 0u; k < MOST_TAPS.x * MOST_TAPS.y; k++) {
    let steps = vec2u(k / MOST_TAPS.y, k % MOST_TAPS.y);
    let row = taps.input.xy - steps * INPUT_STEP.xy;
    if any(steps >= taps.count.xy) || any(row >= IN.xy) { continue; }
    let x_row = flatten(vec3u(row, 0), IN);
    let w_row = flatten(vec3u(taps.first.xy + steps * TAP_STEP.xy, 0), TAPS);
    for (var n = 0u; n < IN_CHANNELS * MOST_TAPS.z; n++) {
      let c = n / MOST_TAPS.z;
      let along = n % MOST_TAPS.z;
      let columns = input - along * INPUT_STEP.z;
      let x = x_get4(input_plane(image, group, c) + x_row + columns);
      let w = w_get4(weights_at(group, c, vec4u(channel % OUT_CHANNELS), w_row + first + along * TAP_STEP.z));
      sums = select(sums, sums + x * w, (vec4u(along) < count) & (columns < vec4u(IN.z)));
    }
  }
  sums += bias_get4(vec4u(channel));
  let i = plane * volume(OUT) + flatten(start, OUT) + LANES;
  y_put4(i, epilogue(i, sums), start.z + LANES < vec4u(OUT.z));
}
